#pragma once

// Floating-point numbers of 16 bits, for storage. They have no arithmetic: convert them to float.

#include <bit>
#include <cstdint>

namespace gradwire {

/// IEEE 754's binary16, with the bits of CUDA's __half.
struct Float16 {
  Float16() = default;

  /// Rounds to nearest, ties to even.
  constexpr explicit Float16(float value) : bits() {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = word & 0x7fffffffU;
    const std::uint32_t normal = (size - rebias + 0xfffU + (size >> 13U & 1U)) >> 13U;
    // Floats beside 0.5 lie as far apart as the subnormal halves, so this addition does the rounding.
    const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ffU;
    const std::uint32_t finite = size < rebias + (1U << 23U) ? subnormal : normal;
    const std::uint32_t beyond = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    bits = static_cast<std::uint16_t>((word >> 16U & 0x8000U) | (size < 0x47800000U ? finite : beyond));
  }

  constexpr explicit operator float() const {
    const std::uint32_t size = bits & 0x7fffU;
    const std::uint32_t normal = (size << 13U) + (size < 0x7c00U ? rebias : 2 * rebias);
    const auto subnormal =
        std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
    return std::bit_cast<float>((bits & 0x8000U) << 16U | (size < 0x400U ? subnormal : normal));
  }

  std::uint16_t bits;

 private:
  /// The difference between the two types' exponent biases, where a float has its exponent.
  static constexpr std::uint32_t rebias = (127U - 15U) << 23U;
};

/// The upper half of a float, with the bits of CUDA's __nv_bfloat16.
struct BFloat16 {
  BFloat16() = default;

  /// Rounds to nearest, ties to even.
  constexpr explicit BFloat16(float value) : bits() {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits =
        static_cast<std::uint16_t>((is_nan ? word | 0x400000U : word + 0x7fffU + (word >> 16U & 1U)) >> 16U);
  }

  constexpr explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

  std::uint16_t bits;
};

}  // namespace gradwire
