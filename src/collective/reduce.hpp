#pragma once

#include <cstddef>
#include <span>

#include "collective/combine.hpp"

namespace gradwire {

/// A reduction of one type by one op, with the loops that suit this processor. Integers wrap around, and min
/// and max keep a NaN.
struct Arithmetic {
  static const Arithmetic& of(DType dtype, ReduceOp op);

  /// Reduces `ranks` inputs of the size of `result`, which lie back to back, in their order.
  void fold(const std::byte* inputs, int ranks, std::byte* room_for_partial,
            std::span<std::byte> result) const;

  void (*merge)(const Merge&) = nullptr;
  std::size_t element_bytes = 1;
  /// How many times larger a partial result is than an element.
  std::size_t widening = 1;
};

}  // namespace gradwire
