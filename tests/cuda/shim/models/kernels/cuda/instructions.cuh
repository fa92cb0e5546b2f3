#pragma once

// What twins get in the place of kernels/cuda/instructions.cuh.

#include <cmath>
#include <cstdint>

#include "cuda/shim/grid.hpp"
#include "cuda/shim/matrix_instructions.hpp"

namespace gradwire::kernels::cuda {

/// A twin's host code never runs.
inline bool has_matrix_instructions(int /*capability*/) { return true; }

template <int bytes>
void start_copy(void* to, const void* from) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  shim::start_copy(to, from, bytes);
}

inline void await_copies() { shim::await_copies(); }

inline float power_of_two(float x) { return x < -126 ? 0.0F : std::exp2(x); }

template <bool transposed>
void load_matrices(std::uint32_t (&pairs)[4], const void* row) {
  shim::ldmatrix_x4(pairs, row, transposed);
}

inline void multiply_add(float& c0, float& c1, float& c2, float& c3, const std::uint32_t (&a)[4],
                         std::uint32_t b0, std::uint32_t b1) {
  shim::MmaRegisters registers{{a[0], a[1], a[2], a[3]}, {b0, b1}, {c0, c1, c2, c3}};
  shim::mma_m16n8k16_bf16(registers);
  c0 = registers.c[0];
  c1 = registers.c[1];
  c2 = registers.c[2];
  c3 = registers.c[3];
}

}  // namespace gradwire::kernels::cuda
