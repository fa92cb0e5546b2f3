#include <algorithm>
#include <thread>

#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

Tensor leaf(std::initializer_list<float> values) {
  return Tensor::copy_of(values, {std::ssize(values)}).set_requires_grad();
}

TEST_CASE("a tensor that is used several times collects every gradient") {
  const auto shared = [](const auto& x) {
    const auto hidden = tanh(x[0] + x[1]);
    const auto view = reshape(hidden, {-1});
    return reshape(view + view, {2, 3, 4, 5}) * hidden + relu(hidden) + x[0];
  };
  for (const Op& op : {OP(x[0] + x[0]), OP(x[0] * x[0] / exp(x[0])), OP(x[0] - x[0] + x[1]), OP(shared(x)),
                       OP((x[0] + x[1]) * sum(x[0] + x[1], 1, KeepAxis::yes) + x[1]),
                       OP(slice(x[0], 0, 0, 1) * slice(x[0], 0, 1, 2) + x[0]),
                       OP(mean(flatten(x[0])) + mean(max_pool2d(x[0], 2)) + mse_loss(x[0], x[1]))}) {
    check(op, {any({2, 3, 4, 5}), any({2, 3, 4, 5})});
  }
}

TEST_CASE("gradients add up until they are cleared") {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({0, 0});
  CHECK_FALSE(a.grad().defined());
  sum(a + b).backward();
  sum(a * a).backward();
  CHECK(a.grad().to_vector() == Floats{3, 5});
  CHECK(b.grad().to_vector() == Floats{1, 1});
  a.clear_grad();
  CHECK_FALSE(a.grad().defined());
  sum(a * 7).backward();
  CHECK(a.grad().to_vector() == Floats{7, 7});
}

TEST_CASE("a leaf can be the loss") {
  const Tensor x = leaf({5});
  x.backward();
  CHECK(x.grad().to_vector() == Floats{1});
}

TEST_CASE("detach stops a gradient, and clone and contiguous pass it on") {
  const Tensor x = leaf({2, 3});
  CHECK_FALSE(x.detach().requires_grad());
  CHECK(x.detach().data() == x.data());
  sum(x.clone() * (x * 1).detach() + x.contiguous() + cast(x, DType::float32)).backward();
  CHECK(x.grad().to_vector() == Floats{4, 5});
}

TEST_CASE("NoGrad nests, and holds for its own thread only") {
  const Tensor x = leaf({1});
  {
    const NoGrad outer;
    { const NoGrad inner; }
    CHECK_FALSE((x * 2).requires_grad());
    CHECK_FALSE(reshape(x, {1, 1}).requires_grad());
    bool recorded_elsewhere = false;
    std::thread([&] { recorded_elsewhere = (x * 2).requires_grad(); }).join();
    CHECK(recorded_elsewhere);
  }
  CHECK((x * 2).requires_grad());
}

TEST_CASE("a history can be walked once, and a refusal changes no gradient") {
  const Tensor x = leaf({1, 2});
  const Tensor hidden = exp(x * 0);
  const Tensor loss = sum(hidden + x);
  const Tensor other = sum(hidden) + sum(x);
  loss.backward();
  CHECK_THAT(error_of([&] { loss.backward(); }), has_text("backward"));
  CHECK_THAT(error_of([&] { other.backward(); }), has_text("backward"));
  CHECK(x.grad().to_vector() == Floats{1, 1});
}

TEST_CASE("a history 100,000 ops deep is walked and freed without overflowing the stack") {
  const Tensor x = leaf({0});
  Tensor y = x;
  for (int i = 0; i < 100'000; ++i) y = y + x;
  if (GENERATE(true, false)) {
    y.backward();
    CHECK(x.grad().item() == 100'001);
  }
  y = {};
}

TEST_CASE("a history with 2^60 paths is walked once") {
  const Tensor x = leaf({1});
  Tensor y = x;
  for (int i = 0; i < 60; ++i) y = y + y;
  y.backward();
  CHECK(x.grad().item() == std::ldexp(1, 60));
}

TEST_CASE("threads compute side by side") {
  const auto gradient = [device = current_device()] {
    const DeviceScope scope(device);
    set_threads(2);
    const Tensor weight = draw(any({16, 16, 3, 3})).set_requires_grad();
    for (int i = 0; i < 10; ++i) sum(tanh(conv2d(draw(any({8, 16, 12, 12})), weight))).backward();
    return weight.grad().to_vector();
  };
  std::vector<Floats> results(3);
  {
    const std::jthread first([&] { results[0] = gradient(); });
    const std::jthread second([&] { results[1] = gradient(); });
    results[2] = gradient();
    set_threads(0);
  }
  CHECK((results[0] == results[1] && results[1] == results[2]));
}

TEST_CASE("dropout is active only in training") {
  const Tensor x = draw(any({100}));
  CHECK_FALSE(is_training());
  CHECK(dropout(x, 0.5F).to_vector() == x.to_vector());
  const TrainingMode training;
  CHECK(dropout(x, 0).to_vector() == x.to_vector());
  CHECK(dropout(x, 1).to_vector() == Floats(100, 0));
  CHECK(dropout(x, 0.5F).to_vector() != dropout(x, 0.5F).to_vector());
  const TrainingMode evaluation(false);
  CHECK(dropout(x, 0.5F).to_vector() == x.to_vector());
}

TEST_CASE("dropout keeps the right share, independently, and its gradient has the same mask") {
  const float probability = GENERATE(0.1F, 0.5F, 0.9F);
  const bool as_picture = GENERATE(false, true);
  set_seed(1);
  const TrainingMode training;
  const Tensor x = Tensor::full({20, 10, 25, 20}, 1).set_requires_grad();
  const Tensor y = dropout(as_picture ? channels_last(x) : x, probability);
  sum(y).backward();
  const Floats values = y.to_vector();
  CHECK((x.grad().to_vector() == values));

  const double kept = 1 - probability;
  CHECK(std::ranges::all_of(values, [&](float v) { return v == 0 || v == Approx(1 / kept); }));
  const Tensor mask = reshape(y > 0, {-1});
  CHECK(mean(mask).item() == Approx(kept).margin(0.008));  // five deviations
  for (const std::int64_t lag : {1, 2, 16, 500, 5000}) {
    const Tensor both = slice(mask, 0, 0, 90'000) * slice(mask, 0, lag, 90'000 + lag);
    CHECK(mean(both).item() == Approx(kept * kept).margin(0.01));
  }
}

Tensor product(std::span<const Tensor> inputs) {
  Floats result = inputs[0].to_vector();
  std::ranges::transform(result, inputs[1].to_vector(), result.begin(), std::multiplies{});
  return Tensor::copy_of(result, inputs[0].shape());
}

TEST_CASE("a custom op takes part like any other") {
  const auto backward = [](std::span<const Tensor> inputs, const Tensor& output, const Tensor& grad) {
    CHECK_FALSE((inputs[0] * output).requires_grad());
    CHECK((output.to_vector() == product(inputs).to_vector()));
    return Tensors{product(Tensors{grad, inputs[1]}), product(Tensors{grad, inputs[0]})};
  };
  check({"custom product", [&](const Tensors& x) { return custom_op("product", x, product, backward); },
         [](const Arrays& x) { return x[0] * x[1]; }},
        {any({2, 3, 4, 5}), any({2, 3, 4, 5})});
}

TEST_CASE("a custom op may return its arguments and tensors that it keeps") {
  const Tensor x = leaf({1, 2});
  const Tensor kept = Tensor::full({2}, 3);
  const auto first = [](std::span<const Tensor> inputs) { return inputs[0]; };
  const Tensor hidden = x * 1;
  const Tensor y =
      custom_op("first", {hidden, hidden, x, hidden}, first, [&](auto, const Tensor&, const Tensor& grad) {
        return Tensors{kept, grad, Tensor{}, grad};
      });
  sum(y + hidden).backward();
  CHECK(x.grad().to_vector() == Floats{6, 6});
  CHECK(kept.to_vector() == Floats{3, 3});
}

TEST_CASE("a custom op's wrong gradients are errors that name it") {
  const Tensor x = leaf({1, 2});
  const Tensor good = Tensor::zeros({2});
  for (const Tensors& gradients :
       {Tensors{good}, Tensors{good, good, good}, Tensors{good, Tensor::zeros({2, 1})},
        Tensors{good, Tensor::zeros({})}, Tensors{good, Tensor::zeros({2}, DType::int32)}}) {
    const Tensor y =
        custom_op("mine", {x, x}, product, [&](auto, const Tensor&, const Tensor&) { return gradients; });
    CHECK_THAT(error_of([&] { sum(y).backward(); }), has_text("mine"));
  }
  CHECK_THAT(error_of([&] { custom_op("mine", {x}, [](auto) { return Tensor{}; }, {}); }), has_text("mine"));
}

TEST_CASE("an exception from a custom op passes through, and recording goes on") {
  const Tensor x = leaf({1});
  const auto refuse = [](auto&&...) -> Tensors { throw std::domain_error("refused"); };
  CHECK(error_of<std::domain_error>([&] {
          custom_op(
              "a", {x}, [&](auto) { return refuse()[0]; }, refuse);
        }) == "refused");
  CHECK(error_of<std::domain_error>([&] {
          custom_op("b", {x, x}, product, refuse).backward();
        }) == "refused");
  (x * 2).backward();
  CHECK(x.grad().item() == 2);
}

}  // namespace
}  // namespace gradwire
