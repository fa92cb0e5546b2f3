#pragma once

#include <cstdint>
#include <span>

#include "data/pictures/decode.hpp"

namespace gradwire::pictures {

/// A weight of one is 2 to this power, which leaves a 32-bit sum room for a cubic filter's overshoot.
inline constexpr int weight_bits = 22;

/// The pixels in a cache line, and in the widest vector.
inline constexpr std::int64_t block_pixels = 16;

/// Adds up consecutive rows, one for each weight, and rounds and clips each channel to 8 bits. `width` is a
/// multiple of `block_pixels`.
void weighted_sum(const Pixel* rows, std::int64_t width, std::span<const std::int32_t> weights, Pixel* sum);

}  // namespace gradwire::pictures
