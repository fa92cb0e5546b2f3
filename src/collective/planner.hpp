#pragma once

#include <cstddef>
#include <span>

#include "collective/call.hpp"
#include "collective/schedule.hpp"

namespace gradwire {

/// Blocks and slices are cut at multiples of this.
inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t max_slice_bytes = std::size_t{256} << 10;
inline constexpr std::size_t slices_at_a_time = 4;
/// The operations that may be under way: at least the sends and receives of one round, or ranks could wait
/// for one another to make room.
inline constexpr std::size_t window_size = 4 * slices_at_a_time;

/// A schedule laid over bytes. Block b starts at b * block_bytes; the last blocks may be short or empty.
struct Pass {
  const Schedule* schedule = nullptr;
  std::span<std::byte> bytes;
  std::size_t block_bytes = 0;
};

/// The passes of a call, which run in turn. Either may have no schedule.
struct Plan {
  /// Lets every rank's signature reach every other, where the main pass does not do that anyway.
  Pass agreement;
  Pass main;
};

/// Chooses the algorithm for a call. The choice rests only on what all ranks have in common.
class Planner {
 public:
  Planner(int rank, int size, bool all_share_memory);

  /// Valid until the next plan.
  Plan plan(const Call& call);

  /// An allreduce over the links that a barrier has too.
  [[nodiscard]] Pass exchange(std::span<std::byte> bytes) const { return {&doubling_, bytes, bytes.size()}; }

 private:
  int rank_;
  int size_;
  /// Up to this size, the number of rounds matters more than the bytes sent.
  std::size_t small_bytes_;
  Schedule doubling_;
  Schedule ring_allreduce_;
  Schedule reduce_scatter_;
  Schedule allgather_;
  Schedule broadcast_;
};

}  // namespace gradwire
