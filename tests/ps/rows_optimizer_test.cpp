// Each optimizer against its textbook form in float64.

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "ps/rows_support.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire::ps {
namespace {

/// One weight's way through its updates.
using Reference = std::function<double(double gradient, double lr, int step)>;

/// Gives random rows random gradients, and counts the weights that leave their reference.
int strays(const SparseOptimizer& optimizer, double initial_range,
           const std::function<Reference(double first_weight)>& make_reference,
           const std::function<double(int step)>& schedule) {
  const std::int64_t width = GENERATE(1, 7, 16, 35);
  SparseShard shard({.width = width, .optimizer = optimizer, .initial_range = initial_range, .seed = 3});
  const std::vector<Key> keys = key_range(UINT64_MAX - 9, 20);
  const std::vector<float> first = rows_of(shard, keys, width);
  std::vector<double> expected(first.begin(), first.end());
  std::vector<Reference> references(first.size());
  std::ranges::transform(first, references.begin(), make_reference);

  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  constexpr double scale = 0.25;
  int count = 0;
  for (int step = 1; step <= 60; ++step) {
    const double lr = optimizer.lr() * schedule(step);
    std::vector<Key> chosen;
    std::vector<float> gradients;
    for (std::size_t row = 0; row < keys.size(); ++row) {
      if (random() % 3 == 0) continue;
      chosen.push_back(keys[row]);
      for (std::size_t i = row * width; i < (row + 1) * width; ++i) {
        gradients.push_back(random() % 5 == 0 ? 0 : normal(random));
        expected[i] = references[i](scale * gradients.back(), lr, step);
      }
    }
    shard.update(chosen, gradients.data(), {.lr = lr, .scale = scale, .step = step});
    const std::vector<float> actual = rows_of(shard, keys, width);
    for (std::size_t i = 0; i < actual.size(); ++i) count += std::abs(actual[i] - expected[i]) < 5e-6 ? 0 : 1;
  }
  return count;
}

double constant(int /*step*/) { return 1; }
double with_pauses(int step) { return (step - 1) % 4 / 3.0; }

TEST_CASE("sparse SGD matches float64") {
  const auto reference = [](double weight) -> Reference {
    return [=](double gradient, double lr, int) mutable { return weight -= lr * gradient; };
  };
  CHECK(strays(SGD{.lr = 0.1}, 0.5, reference, with_pauses) == 0);
}

TEST_CASE("sparse Adagrad matches float64") {
  const Adagrad rule =
      GENERATE(Adagrad{.lr = 0.1}, Adagrad{.lr = 0.1, .initial_accumulator = 0.3, .eps = 0.01});
  const auto reference = [&](double weight) -> Reference {
    return [=, sum = rule.initial_accumulator](double gradient, double lr, int) mutable {
      sum += gradient * gradient;
      return weight -= lr * gradient / (std::sqrt(sum) + rule.eps);
    };
  };
  CHECK(strays(rule, 0.5, reference, with_pauses) == 0);
}

TEST_CASE("sparse Adam matches float64, and corrects its bias by the table's step") {
  const Adam rule = GENERATE(Adam{.lr = 0.05}, Adam{.lr = 0.05, .beta1 = 0.5, .beta2 = 0.8, .eps = 0.01});
  const auto reference = [&](double weight) -> Reference {
    return [=, m = 0.0, v = 0.0](double gradient, double lr, int step) mutable {
      m = rule.beta1 * m + (1 - rule.beta1) * gradient;
      v = rule.beta2 * v + (1 - rule.beta2) * gradient * gradient;
      const double correction = std::sqrt(1 - std::pow(rule.beta2, step)) / (1 - std::pow(rule.beta1, step));
      return weight -= lr * correction * m / (std::sqrt(v) + rule.eps);
    };
  };
  CHECK(strays(rule, 0.5, reference, with_pauses) == 0);
}

TEST_CASE("FTRL matches the paper's algorithm, from the z that gives the initial row") {
  const FTRL rule = GENERATE(FTRL{}, FTRL{.lr = 0.2, .beta = 0.5, .l1 = 0.4, .l2 = 2});
  const auto reference = [&](double weight) -> Reference {
    return [=, n = 0.0, z = -weight * (rule.beta / rule.lr + rule.l2)](double gradient, double alpha,
                                                                       int) mutable {
      const double sigma = (std::sqrt(n + gradient * gradient) - std::sqrt(n)) / alpha;
      z += gradient - sigma * weight;
      n += gradient * gradient;
      if (std::abs(z) <= rule.l1) return weight = 0;
      return weight = -(z - std::copysign(rule.l1, z)) / ((rule.beta + std::sqrt(n)) / alpha + rule.l2);
    };
  };
  CHECK(strays(rule, GENERATE(0.0, 0.5), reference, constant) == 0);
}

TEST_CASE("a schedule scales FTRL's steps, and not its weights") {
  const auto adagrad = [](double weight) -> Reference {
    return [=, n = 0.0](double gradient, double lr, int) mutable {
      n += gradient * gradient;
      return weight -= lr * gradient / (1 + std::sqrt(n));
    };
  };
  CHECK(strays(FTRL{}, 0.5, adagrad, with_pauses) == 0);
}

TEST_CASE("FTRL's weak weights are exactly zero, and at a rate of zero none moves") {
  SparseShard shard({.width = 3, .optimizer = FTRL{.beta = 0, .l1 = 1}, .initial_range = 1e-3});
  const std::vector<Key> keys{5};
  const std::vector<float> gradients{0.5, 3, 0};
  const std::vector<float> first = rows_of(shard, keys, 3);
  shard.update(keys, gradients.data(), {.lr = 0, .step = 1});
  CHECK(rows_of(shard, keys, 3) == first);
  shard.update(keys, gradients.data(), {.lr = 0.1, .step = 2});
  const std::vector<float> row = rows_of(shard, keys, 3);
  CHECK(row[0] == 0);
  CHECK(row[1] == Approx(first[1] - 0.1 * (3 - 1) / std::sqrt(18)));
  CHECK(row[2] == 0);
}

TEST_CASE("rows start uniformly, as a function of seed and key") {
  const std::vector<Key> keys = key_range(0, 4000);
  const std::vector<float> rows = rows_of(SparseShard({.width = 8, .initial_range = 2, .seed = 1}), keys, 8);
  std::vector<int> quarters(4);
  for (const float weight : rows) ++quarters.at(static_cast<std::size_t>(std::floor(weight + 2.0)));
  for (const int count : quarters) CHECK(std::abs(count - 8000) < 400);
  CHECK(rows ==
        rows_of(SparseShard({.width = 8, .optimizer = Adam{}, .initial_range = 2, .seed = 1}), keys, 8));
  CHECK(rows != rows_of(SparseShard({.width = 8, .initial_range = 2, .seed = 2}), keys, 8));
}

TEST_CASE("a sparse table's settings are checked") {
  const auto objection = [](const SparseOptions& options) { return error_of([&] { validate(options); }); };
  CHECK(objection({.width = 4096}) == "no error");
  CHECK_THAT(objection({.width = 0}), has_text("width must be from 1 to 4096, not 0"));
  CHECK_THAT(objection({.width = 4097}), has_text("not 4097"));
  CHECK_THAT(objection({.initial_range = NAN}), has_text("initial_range"));
  CHECK_THAT(objection({.admit_at = 0}), has_text("admit_at"));
  CHECK_THAT(objection({.max_age = -1}), has_text("max_age"));
  CHECK_THAT(objection({.optimizer = SGD{.momentum = 0.9}}), has_text("no momentum"));
  CHECK_THAT(objection({.optimizer = Adagrad{.eps = 0}}), has_text("Adagrad: eps"));
  CHECK_THAT(objection({.optimizer = Adam{.beta2 = 1}}), has_text("Adam: beta2"));
  CHECK_THAT(objection({.optimizer = FTRL{.l1 = -1}}), has_text("FTRL: l1"));
}

}  // namespace
}  // namespace gradwire::ps
