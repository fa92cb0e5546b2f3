#include "benchmarks/pattern.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <type_traits>

#include "base/dtype.hpp"

namespace gradwire::bench {
namespace {

// The values repeat after a prime number of elements, so a chunk that lands in the wrong place shows.
constexpr std::size_t period = 4099;

using Values = std::vector<std::int64_t>;

// NCCL adds in the elements' own type. There halves round, and a sum that wraps spoils an average.
bool sum_must_be_small(const Recipe& recipe) {
  if (recipe.op == ReduceOp::sum) return is_half(recipe.dtype);
  return recipe.op == ReduceOp::average && size_of(recipe.dtype) <= 2;
}

Values values_of(const Recipe& recipe, int rank) {
  const auto ranks = static_cast<std::size_t>(recipe.ranks);
  const bool is_small = sum_must_be_small(recipe);
  const std::size_t contributors = is_small ? std::min<std::size_t>(ranks, 31) : ranks;
  const std::size_t largest = is_small ? 127 / contributors : 100;
  std::mt19937_64 random(recipe.seed * ranks + rank);
  Values values(period);
  for (std::size_t i = 0; i < period; ++i) {
    const std::size_t turn = (i + rank) % ranks;
    if (recipe.op ==
        ReduceOp::product) {  // signs, and one rank's 3: a product that cannot grow with the ranks
      values[i] = (random() % 2 == 0 ? 1 : -1) * (turn == 0 ? 3 : 1);
    } else if (turn < contributors) {
      values[i] = static_cast<std::int64_t>(1 + random() % largest);
    }
  }
  return values;
}

std::int64_t combine(ReduceOp op, std::int64_t a, std::int64_t b) {
  if (op == ReduceOp::sum || op == ReduceOp::average) return a + b;
  if (op == ReduceOp::product) return a * b;
  return op == ReduceOp::min ? std::min(a, b) : std::max(a, b);
}

template <class T>
T quotient(std::int64_t value, int divisor) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(value / divisor);
  } else {
    using Real = std::conditional_t<Half<T>, float, T>;
    return static_cast<T>(static_cast<Real>(value) / static_cast<Real>(divisor));
  }
}

// Floating-point numbers of one sign are in the order of their bits.
std::uint64_t distance(const std::byte* one, const std::byte* other, std::size_t size) {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::memcpy(&first, one, size);
  std::memcpy(&second, other, size);
  return std::max(first, second) - std::min(first, second);
}

}  // namespace

Pattern::Pattern(DType dtype, const Values& values, int divisor)
    : element_size_(size_of(dtype)), period_(period * element_size_) {
  visit_any_dtype(dtype, [&]<class T>() {
    for (std::size_t i = 0; i < period; ++i) {
      const T element = quotient<T>(values[i], divisor);
      std::memcpy(&period_[i * sizeof(T)], &element, sizeof(T));
    }
  });
}

Pattern Pattern::input(const Recipe& recipe, int rank) { return {recipe.dtype, values_of(recipe, rank), 1}; }

Pattern Pattern::reduction(const Recipe& recipe, int times) {
  Values result = values_of(recipe, 0);
  for (int rank = 1; rank < recipe.ranks; ++rank) {
    const Values values = values_of(recipe, rank);
    for (std::size_t i = 0; i < period; ++i) result[i] = combine(recipe.op, result[i], values[i]);
  }
  for (std::int64_t& value : result) value *= times;
  return {recipe.dtype, result, recipe.op == ReduceOp::average ? recipe.ranks : 1};
}

void Pattern::fill(std::span<std::byte> values) const {
  for (std::size_t at = 0; at < values.size(); at += period_.size()) {
    std::memcpy(&values[at], period_.data(), std::min(period_.size(), values.size() - at));
  }
}

std::int64_t Pattern::count_wrong(std::span<const std::byte> values, std::size_t from,
                                  std::uint64_t slack) const {
  std::int64_t wrong = 0;
  for (std::size_t phase = from % period_.size(); !values.empty(); phase = 0) {
    const std::size_t size = std::min(period_.size() - phase, values.size());
    if (std::memcmp(values.data(), &period_[phase], size) != 0) {
      for (std::size_t at = 0; at < size; at += element_size_) {
        if (distance(&values[at], &period_[phase + at], element_size_) > slack) ++wrong;
      }
    }
    values = values.subspan(size);
  }
  return wrong;
}

}  // namespace gradwire::bench
