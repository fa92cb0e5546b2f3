#pragma once

// The two codes for gradients, and the arithmetic that the CPU's and the GPU's kernels share.

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include <gradwire/half.hpp>

#include "base/host_device.hpp"

namespace gradwire::kernels {

enum class Codec : std::uint8_t { bf16, int8 };

/// The numbers that are coded together. So a scale adds 1.6% to the bytes, and an outlier coarsens little.
inline constexpr int group_size = 256;

struct Bf16Group {
  constexpr float operator[](int i) const { return static_cast<float>(codes[i]); }

  BFloat16 codes[group_size];
};

struct Int8Group {
  /// One rounding, so every processor gets the same bits.
  constexpr float operator[](int i) const { return static_cast<float>(codes[i]) * step; }

  float step;
  std::int8_t codes[group_size];
};

constexpr std::size_t group_bytes(Codec codec) {
  return codec == Codec::int8 ? sizeof(Int8Group) : sizeof(Bf16Group);
}

/// Ordered as the absolute values are, with NaN above infinity.
constexpr std::int32_t magnitude_of(float x) { return std::bit_cast<std::int32_t>(x) & 0x7fffffff; }

/// Rounds a group's numbers to the multiples of a step, which is 1/127 of the largest.
class Quantiser {
 public:
  constexpr explicit Quantiser(std::int32_t largest_magnitude)
      : keeps_(largest_magnitude >= magnitude_of(smallest) && largest_magnitude < magnitude_of(INFINITY)),
        step_(keeps_ ? std::bit_cast<float>(largest_magnitude) / 127 : 0),
        inverse_(keeps_ ? 1 / step_ : 0) {}

  /// If not, the caller puts zeros in the place of the group's numbers: one is not finite, or all are tiny.
  [[nodiscard]] constexpr bool keeps_group() const { return keeps_; }
  [[nodiscard]] constexpr float step() const { return step_; }

  /// The nearest number of steps.
  [[nodiscard]] GRADWIRE_HOST_DEVICE float steps_in(float x) const { return std::rint(x * inverse_); }
  [[nodiscard]] constexpr float remainder(float x, float steps) const { return x - steps * step_; }

 private:
  /// Without a gradient, a residual would shrink into denormals, on which processors are very slow.
  static constexpr float smallest = 0x1p-90F;

  bool keeps_;
  float step_;
  float inverse_;
};

}  // namespace gradwire::kernels
