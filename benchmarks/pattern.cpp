#include "benchmarks/pattern.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/dtype.hpp"

namespace gradwire::bench {
namespace {

// The values repeat after a prime number of elements, so a chunk that lands in the wrong place shows.
constexpr std::size_t period = 4099;

using Values = std::vector<std::int64_t>;

Values values_of(ReduceOp op, int rank, int ranks, std::uint64_t seed) {
  std::mt19937_64 random(seed * ranks + rank);
  Values values(period);
  for (std::size_t i = 0; i < period; ++i) {
    if (op == ReduceOp::product) {  // signs, and one rank's 3: a product that cannot grow with the ranks
      values[i] = (random() % 2 == 0 ? 1 : -1) * (static_cast<int>(i % ranks) == rank ? 3 : 1);
    } else {
      values[i] = static_cast<std::int64_t>(1 + random() % 100);
    }
  }
  return values;
}

std::int64_t combine(ReduceOp op, std::int64_t a, std::int64_t b) {
  if (op == ReduceOp::sum) return a + b;
  if (op == ReduceOp::product) return a * b;
  return op == ReduceOp::min ? std::min(a, b) : std::max(a, b);
}

std::vector<std::byte> bytes_of(const Values& values, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() {
    const std::vector<T> converted(values.begin(), values.end());
    const auto bytes = std::as_bytes(std::span(converted));
    return std::vector<std::byte>(bytes.begin(), bytes.end());
  });
}

}  // namespace

Pattern::Pattern(DType dtype, ReduceOp op, int rank, int ranks, std::uint64_t seed, int times)
    : element_size_(size_of(dtype)), input_(bytes_of(values_of(op, rank, ranks, seed), dtype)) {
  Values result = values_of(op, 0, ranks, seed);
  for (int other = 1; other < ranks; ++other) {
    const Values values = values_of(op, other, ranks, seed);
    for (std::size_t i = 0; i < period; ++i) result[i] = combine(op, result[i], values[i]);
  }
  for (std::int64_t& value : result) value *= times;
  expected_ = bytes_of(result, dtype);
}

void Pattern::fill(std::span<std::byte> input) const {
  for (std::size_t at = 0; at < input.size(); at += input_.size()) {
    std::memcpy(&input[at], input_.data(), std::min(input_.size(), input.size() - at));
  }
}

std::int64_t Pattern::count_wrong(std::span<const std::byte> result) const {
  std::int64_t wrong = 0;
  for (std::size_t at = 0; at < result.size(); at += expected_.size()) {
    const std::size_t size = std::min(expected_.size(), result.size() - at);
    if (std::memcmp(&result[at], expected_.data(), size) == 0) continue;
    for (std::size_t i = 0; i < size; i += element_size_) {
      if (std::memcmp(&result[at + i], &expected_[i], element_size_) != 0) ++wrong;
    }
  }
  return wrong;
}

}  // namespace gradwire::bench
