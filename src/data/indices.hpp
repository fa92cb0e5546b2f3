#pragma once

#include <cstdint>
#include <span>

#include "base/fail.hpp"

namespace gradwire {

/// Checks the argument of `Dataset::get`.
inline void require_indices_below(std::int64_t size, std::span<const std::int64_t> indices) {
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= size) fail("Dataset::get: there is no sample {} among {}", index, size);
  }
}

}  // namespace gradwire
