#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "collective/schedule.hpp"

namespace gradwire {

struct Allocation;

/// Slices are cut at multiples of this, and so are the blocks of an allreduce.
inline constexpr std::size_t cache_line = 64;
/// No message is longer.
inline constexpr std::size_t max_slice_bytes = std::size_t{256} << 10;
inline constexpr std::size_t slices_at_a_time = 4;
/// The messages that may be under way at one rank.
inline constexpr std::size_t window_size = 4 * slices_at_a_time;

/// Where the blocks of a buffer lie.
struct BlockLayout {
  /// Every block is the whole of `bytes`.
  static BlockLayout repeating(std::span<std::byte> bytes, const Allocation* allocation = nullptr) {
    return {bytes, allocation, bytes.size()};
  }

  [[nodiscard]] std::span<std::byte> of(BlockRange range) const {
    const auto first = static_cast<std::size_t>(range.first);
    const auto end = static_cast<std::size_t>(range.end());
    if (starts != nullptr) return bytes.subspan(starts[first], starts[end] - starts[first]);
    const std::size_t start = std::min(first * stride, bytes.size());
    return bytes.subspan(start, std::min((end - first) * largest_block, bytes.size() - start));
  }

  std::span<std::byte> bytes;
  const Allocation* allocation = nullptr;
  std::size_t largest_block = 0;
  /// From one block to the next. The end of the buffer may cut the last ones short.
  std::size_t stride = 0;
  /// For uneven blocks: where each starts, and the last ends.
  const std::size_t* starts = nullptr;
};

/// A schedule laid over bytes.
struct Pass {
  [[nodiscard]] std::size_t slice_limit() const { return max_slice_bytes / widening; }

  const RankSchedule* schedule = nullptr;
  /// Where sends find their blocks, and where receives leave theirs.
  BlockLayout source;
  BlockLayout target;
  /// If not, the block that this rank passes to itself is copied.
  bool in_place = true;
  /// Each message carries the count of its block, which only its two ends know.
  bool is_pairwise = false;
  /// Messages carry their envelopes and no bytes.
  bool is_rehearsal = false;
  /// The target collects each rank's copy of the source, and these are then reduced into the source.
  bool folds = false;
  /// How many times larger a partial reduction is than its block.
  std::size_t widening = 1;
  /// Partial reductions need room of their own: they are larger, or the blocks must stay as they are.
  bool keeps_partials_apart = false;
};

}  // namespace gradwire
