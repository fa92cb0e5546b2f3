#pragma once

#include <cstdint>

namespace gradwire::kernels::cuda {

/// What a library multiplies. Its sums are float32 in each case, and only bf16 is stored as such.
enum class Arithmetic : std::uint8_t { fp32, tf32, bf16 };

constexpr Arithmetic arithmetic_of_floats(bool tf32) { return tf32 ? Arithmetic::tf32 : Arithmetic::fp32; }

}  // namespace gradwire::kernels::cuda
