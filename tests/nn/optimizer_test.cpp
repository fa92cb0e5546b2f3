#include "nn/optimizer.hpp"

#include <limits>

#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "tensor/check.hpp"
#include "tensor/impl.hpp"

namespace gradwire {
namespace {

/// One weight under the rules that torch.optim documents.
struct Weight {
  double value;
  double first_moment = 0;
  double second_moment = 0;

  void update(const SGD& rule, double gradient, double lr) {
    gradient += rule.weight_decay * value;
    first_moment = rule.momentum * first_moment + gradient;
    value -= lr * (rule.nesterov ? gradient + rule.momentum * first_moment : first_moment);
  }

  void update(const AdamW& rule, double gradient, double lr, int step) {
    first_moment = rule.beta1 * first_moment + (1 - rule.beta1) * gradient;
    second_moment = rule.beta2 * second_moment + (1 - rule.beta2) * gradient * gradient;
    const double mean = first_moment / (1 - std::pow(rule.beta1, step));
    const double variance = second_moment / (1 - std::pow(rule.beta2, step));
    value -= lr * (rule.weight_decay * value + mean / (std::sqrt(variance) + rule.eps));
  }
};

/// `place` puts the weights and their state into memory.
void check_updates(
    const Optimizer& optimizer, std::int64_t size,
    Tensor (*place)(const Tensor&) = [](const Tensor& x) { return x; }) {
  constexpr float gradient_scale = 0.25F;
  const Tensor weights = place(draw(any({size})));
  std::vector<Weight> expected;
  for (const float value : weights.to_vector()) expected.push_back({value});
  Tensors state;
  ParameterUpdate update{.weights = {weights.data(), static_cast<std::size_t>(size)},
                         .gradient_scale = gradient_scale,
                         .device = weights.device()};
  for (std::size_t i = 0; i < state_names(optimizer).size(); ++i) {
    update.state.at(i) = state.emplace_back(place(Tensor::zeros({size}))).data();
  }

  for (int step = 1; step <= 8; ++step) {
    // Whole numbers include zero, where AdamW has only eps to divide by.
    const Tensor drawn = place(draw(step == 1 ? ties({size}) : any({size}), step));
    const std::vector<float> gradients = drawn.to_vector();
    update.gradients = drawn.data();
    update.lr = 0.3 / step;
    update.updates = step;
    gradwire::apply(optimizer, update);
    for (std::int64_t i = 0; i < size; ++i) {
      const double gradient = gradient_scale * gradients[i];
      if (const auto* rule = optimizer.get_if<SGD>()) expected[i].update(*rule, gradient, update.lr);
      if (const auto* rule = optimizer.get_if<AdamW>()) expected[i].update(*rule, gradient, update.lr, step);
    }
  }

  const auto check_close = [&](const Tensor& actual, double Weight::*member, double scale) {
    std::vector<reference::Expected> values;
    values.reserve(expected.size());
    for (const Weight& weight : expected)
      values.push_back({weight.*member, std::abs(weight.*member) + scale});
    const std::string found = deviation(actual, values);
    INFO(found);
    CHECK(found.empty());
  };
  check_close(weights, &Weight::value, 1);
  if (!state.empty()) check_close(state[0], &Weight::first_moment, 0.1);
  if (state.size() > 1) check_close(state[1], &Weight::second_moment, 0);
}

TEST_CASE("the update rules agree with float64") {
  const std::vector<Optimizer> optimizers{SGD{},
                                          SGD{.weight_decay = 0.1},
                                          SGD{.momentum = 0.9},
                                          SGD{.momentum = 0.8, .weight_decay = 0.1, .nesterov = true},
                                          AdamW{},
                                          AdamW{.beta1 = 0.5, .beta2 = 0.9, .eps = 0.1, .weight_decay = 0.3},
                                          AdamW{.beta1 = 0, .weight_decay = 0}};
  const int threads = GENERATE(1, 3);
  if (on_gpu() && threads > 1) return;
  set_threads(threads);
  for (std::size_t i = 0; i < optimizers.size(); ++i) {
    for (const std::int64_t size : {0, 1, 15, 16, 17, 65, 100'003}) {
      CAPTURE(threads, i, size);
      check_updates(optimizers[i], size);
    }
  }
  set_threads(0);
}

TEST_CASE("the update rules need no alignment", "[sanitize]") {
  for (const std::int64_t size : {2, 3, 1030}) {
    check_updates(SGD{.momentum = 0.9}, size, unaligned);
    check_updates(AdamW{}, size, unaligned);
  }
}

TEST_CASE("optimizers and their state have PyTorch's names") {
  using Names = std::vector<std::string_view>;
  CHECK((name_of(SGD{}) == "sgd" && name_of(AdamW{}) == "adamw"));
  CHECK(state_names(SGD{}).empty());
  CHECK((state_names(SGD{.momentum = 0.9}) == Names{"momentum_buffer"}));
  CHECK((state_names(AdamW{}) == Names{"exp_avg", "exp_avg_sq"}));
}

TEST_CASE("settings out of range are named") {
  const std::vector<std::pair<Optimizer, std::string>> cases{
      {SGD{}, "no error"},
      {AdamW{}, "no error"},
      {SGD{.lr = -1}, "lr"},
      {SGD{.momentum = -0.1}, "momentum"},
      {SGD{.nesterov = true}, "momentum"},
      {SGD{.weight_decay = -1}, "weight_decay"},
      {AdamW{.lr = std::numeric_limits<double>::quiet_NaN()}, "lr"},
      {AdamW{.lr = std::numeric_limits<double>::infinity()}, "lr"},
      {AdamW{.beta1 = 1}, "beta1"},
      {AdamW{.beta2 = 1}, "beta2"},
      {AdamW{.eps = -1}, "eps"}};
  for (const auto& bad : cases) CHECK_THAT(error_of([&] { validate(bad.first); }), has_text(bad.second));
}

double sum_of_squares(const std::vector<float>& values) {
  const Tensor x = Tensor::copy_of(values, {std::ssize(values)});
  const Tensor sum = Tensor::empty({}, DType::float64);
  const kernels::Segment all{0, std::ssize(values)};
  launch(x.device(), kernels::SumsOfSquares{{&all, 1}, x.data(), sum.data<double>()});
  return sum.item();
}

TEST_CASE("a sum of squares is accurate, the same on any number of threads, and shows what is not finite") {
  for (const std::int64_t size : {1, 17, 1'000'003}) {
    std::vector<float> values = draw(any({size})).to_vector();
    double expected = 0;
    for (const double value : values) expected += value * value;
    set_threads(1);
    const double alone = sum_of_squares(values);
    CHECK(alone == Approx(expected).epsilon(1e-6));
    set_threads(3);
    CHECK(sum_of_squares(values) == alone);
    for (const float bad :
         {std::numeric_limits<float>::quiet_NaN(), -std::numeric_limits<float>::infinity()}) {
      values.back() = bad;
      CHECK_FALSE(std::isfinite(sum_of_squares(values)));
    }
  }
  set_threads(0);
  CHECK(sum_of_squares({}) == 0);
  CHECK(sum_of_squares({1e30F}) == Approx(1e60));
}

TEST_CASE("sums of squares of many segments", "[sanitize]") {
  std::vector<kernels::Segment> segments;
  std::int64_t end = 0;
  for (std::int64_t i = 0; i < 150; ++i) {
    segments.push_back({end + i % 3, i % 50 == 7 ? 9000 + i : i % 11});
    end = segments.back().offset + segments.back().count;
  }
  const Tensor x = draw(any({end}));
  const std::vector<float> values = x.to_vector();
  std::vector<reference::Expected> expected;
  for (const auto [offset, count] : segments) {
    double sum = 0;
    for (const double value : std::span(values).subspan(offset, count)) sum += value * value;
    expected.push_back({sum, sum});
  }
  const Tensor sums = Tensor::empty({std::ssize(segments)}, DType::float64);
  launch(x.device(), kernels::SumsOfSquares{segments, x.data(), sums.data<double>()});
  CHECK(deviation(sums, expected).empty());
}

}  // namespace
}  // namespace gradwire
