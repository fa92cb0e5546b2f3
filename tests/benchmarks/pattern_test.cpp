#include "benchmarks/pattern.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/catch.hpp"

using namespace gradwire;
using bench::Pattern;

TEST_CASE("the benchmark's checker passes a true sum and counts what is wrong") {
  constexpr int ranks = 3;
  constexpr std::int64_t count = 10'000;
  const auto recipe = [](std::uint64_t seed) {
    return bench::Recipe{DType::float32, ReduceOp::sum, ranks, seed};
  };
  std::vector<float> sum(count);
  std::vector<float> input(count);
  for (int rank = 0; rank < ranks; ++rank) {
    Pattern::input(recipe(1), rank).fill(std::as_writable_bytes(std::span(input)));
    std::ranges::transform(sum, input, sum.begin(), std::plus{});
  }
  const auto wrong_in = [&](const std::vector<float>& values, std::uint64_t seed = 1) {
    return Pattern::reduction(recipe(seed)).count_wrong(std::as_bytes(std::span(values)));
  };

  CHECK(wrong_in(sum) == 0);
  CHECK(wrong_in(input) == count);
  CHECK(wrong_in(sum, 2) > count * 9 / 10);
  sum.front() += 1;
  sum.back() += 1;
  CHECK(wrong_in(sum) == 2);
  std::rotate(sum.begin(), sum.begin() + 4096, sum.end());
  CHECK(wrong_in(sum) > count * 9 / 10);
}

TEST_CASE("the checker starts anywhere, and forgives only the slack that it is given") {
  const Pattern pattern = Pattern::reduction({DType::float32, ReduceOp::average, 3, 1});
  std::vector<float> values(10'000);
  pattern.fill(std::as_writable_bytes(std::span(values)));
  const auto tail = std::as_bytes(std::span(values).subspan(5'000));
  CHECK(pattern.count_wrong(tail, 5'000 * sizeof(float)) == 0);
  CHECK(pattern.count_wrong(tail) > 4'500);

  values[6'000] = std::nextafter(values[6'000], 0.0F);
  values[9'999] = NAN;
  CHECK(pattern.count_wrong(tail, 5'000 * sizeof(float)) == 2);
  CHECK(pattern.count_wrong(tail, 5'000 * sizeof(float), 1) == 1);
}

TEST_CASE("a sum of the benchmark's inputs is exact even if every step is rounded to bfloat16") {
  for (const int ranks : {1, 2, 17, 200}) {
    const bench::Recipe recipe{DType::bfloat16, ReduceOp::sum, ranks, 1};
    std::vector<BFloat16> sum(1'000, BFloat16(0));
    std::vector<BFloat16> input(sum.size());
    for (int rank = 0; rank < ranks; ++rank) {
      Pattern::input(recipe, rank).fill(std::as_writable_bytes(std::span(input)));
      std::ranges::transform(sum, input, sum.begin(), [](BFloat16 left, BFloat16 right) {
        return BFloat16(static_cast<float>(left) + static_cast<float>(right));
      });
    }
    CHECK(Pattern::reduction(recipe).count_wrong(std::as_bytes(std::span(sum))) == 0);
  }
}
