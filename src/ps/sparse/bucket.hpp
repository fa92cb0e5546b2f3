#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "ps/sparse/pages.hpp"

namespace gradwire::ps {

/// One cache line of an index. A slot in use has its top bit set, then some bits of a key's hash, and then
/// the position of the key's entry.
struct alignas(cache_line) Bucket {
  static constexpr std::uint32_t size = 16;
  static constexpr std::uint32_t in_use = 1U << 31U;
  static constexpr std::uint32_t empty = 0;
  /// Free again, but a search goes on past it.
  static constexpr std::uint32_t tombstone = 1;

  std::array<std::uint32_t, size> slots;

  /// Bit i says whether slot i has `value` under `mask`.
  [[nodiscard]] std::uint32_t matches(std::uint32_t mask, std::uint32_t value) const {
    // Every processor has vectors of this size, so nothing needs choosing at run time.
    using Lanes = std::uint32_t __attribute__((vector_size(16)));
    Lanes found{};
    for (std::uint32_t first = 0; first < size; first += 4) {
      Lanes lanes;
      std::memcpy(&lanes, &slots[first], sizeof lanes);
      found |= ((lanes & mask) == value) & (Lanes{1, 2, 4, 8} << first);
    }
    found |= Lanes{found[2], found[3], found[0], found[1]};
    return found[0] | found[1];
  }

  [[nodiscard]] std::uint32_t free_slots() const { return matches(in_use, 0); }

  /// Such a bucket has never overflowed into the next.
  [[nodiscard]] bool has_empty_slot() const { return matches(UINT32_MAX, empty) != 0; }
};

}  // namespace gradwire::ps
