#pragma once

// Dropout's rule. Its own kernels and attention's, on every back end, must drop the same elements.

#include <cstdint>

#include "base/random.hpp"

namespace gradwire::kernels {

constexpr bool is_dropped(float probability, std::uint64_t key, std::uint64_t counter) {
  return unit_interval(random_word(key, counter)) < probability;
}

/// What the other elements are multiplied by.
constexpr float scale_of_kept(float probability) { return probability < 1 ? 1 / (1 - probability) : 0.0F; }

}  // namespace gradwire::kernels
