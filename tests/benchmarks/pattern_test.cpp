#include "benchmarks/pattern.hpp"

#include <algorithm>
#include <vector>

#include "support/catch.hpp"

using namespace gradwire;

TEST_CASE("the benchmark's checker passes a true sum and counts what is wrong") {
  constexpr int ranks = 3;
  constexpr std::int64_t count = 10'000;
  const auto pattern = [](int rank, std::uint64_t seed) {
    return bench::Pattern(DType::float32, ReduceOp::sum, rank, ranks, seed);
  };
  std::vector<float> sum(count);
  std::vector<float> input(count);
  for (int rank = 0; rank < ranks; ++rank) {
    pattern(rank, 1).fill(std::as_writable_bytes(std::span(input)));
    std::ranges::transform(sum, input, sum.begin(), std::plus{});
  }
  const auto wrong_in = [&](const std::vector<float>& values, std::uint64_t seed = 1) {
    return pattern(0, seed).count_wrong(std::as_bytes(std::span(values)));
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
