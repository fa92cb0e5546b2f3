#pragma once

#include <bit>
#include <cstddef>
#include <span>
#include <utility>

#include <gradwire/transport.hpp>

#include "collective/reduce.hpp"

namespace gradwire {

/// Combines what one receive brings with this rank's values. A link that shows bytes in place calls read()
/// as they arrive; otherwise the engine does, on the scratch where they have landed.
struct Reducer final : PieceReader {  // NOLINT(*-virtual-class-destructor): it is final
  // Another call's elements may not even be aligned for this one. Links::check reports them.
  void read(std::size_t offset, std::span<const std::byte> piece) override {
    if (!piece.empty() && receive->envelope == expected) arithmetic->merge(merge_of(offset, piece));
  }

  /// Whether the peer has sent an input or a partial result shows in the message's length alone.
  [[nodiscard]] Merge merge_of(std::size_t offset, std::span<const std::byte> piece) const {
    const std::size_t widening = arithmetic->widening;
    const bool is_wide = receive->length > values.size();
    const std::size_t start = is_wide ? offset / widening : offset;
    std::byte* own = values.data() + start;
    std::byte* own_partial = partial == nullptr ? own : partial + start * widening;
    Merge merge{
        .out = completes ? own : own_partial,
        .left = is_partial ? own_partial : own,
        .right = piece.data(),
        .count = piece.size() >> std::countr_zero(arithmetic->element_bytes * (is_wide ? widening : 1)),
        .left_is_partial = is_partial,
        .right_is_partial = is_wide,
        .completes = completes,
        .ranks = ranks};
    if (peer_is_lower) {
      std::swap(merge.left, merge.right);
      std::swap(merge.left_is_partial, merge.right_is_partial);
    }
    return merge;
  }

  const Transfer* receive = nullptr;
  Envelope expected{};
  const Arithmetic* arithmetic = nullptr;
  std::span<std::byte> values;
  /// Where the unfinished reduction of `values` lies, or null if in their place.
  std::byte* partial = nullptr;
  int ranks = 1;
  /// As in the schedule.
  bool is_partial = false;
  bool completes = false;
  /// The lower rank's operand comes first, so that two ranks which combine the same pair of values get the
  /// same bits, even from NaNs and zeros of either sign.
  bool peer_is_lower = false;
};

}  // namespace gradwire
