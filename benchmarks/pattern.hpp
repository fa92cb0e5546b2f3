#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire::bench {

/// Decides the values of all ranks, so that each can work out a result alone.
struct Recipe {
  DType dtype;
  ReduceOp op;
  int ranks;
  std::uint64_t seed;
};

/// An endless sequence of elements. The inputs are small integers, so that a reduction is exact in every
/// dtype and in any order.
class Pattern {
 public:
  static Pattern input(const Recipe& recipe, int rank);
  /// Of all ranks' inputs, `times` over.
  static Pattern reduction(const Recipe& recipe, int times = 1);

  void fill(std::span<std::byte> values) const;

  /// The number of elements that differ from the sequence, as it goes on from byte `from`, by more than
  /// `slack` units in the last place.
  [[nodiscard]] std::int64_t count_wrong(std::span<const std::byte> values, std::size_t from = 0,
                                         std::uint64_t slack = 0) const;

 private:
  Pattern(DType dtype, const std::vector<std::int64_t>& values, int divisor);

  std::size_t element_size_;
  std::vector<std::byte> period_;
};

}  // namespace gradwire::bench
