#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire::bench {

/// One rank's input to a reduction, and the result that it must have. The values are small integers, so the
/// result is exact in every dtype and in any order.
class Pattern {
 public:
  /// Another `seed` gives other values. All ranks pass the same one. The result is expected `times` over.
  Pattern(DType dtype, ReduceOp op, int rank, int ranks, std::uint64_t seed, int times = 1);

  void fill(std::span<std::byte> input) const;

  /// The number of elements that are not what the reduction should have left.
  [[nodiscard]] std::int64_t count_wrong(std::span<const std::byte> result) const;

 private:
  std::size_t element_size_;
  std::vector<std::byte> input_;
  std::vector<std::byte> expected_;
};

}  // namespace gradwire::bench
