#pragma once

// The only PTX in gradwire, and the copies that feed it. The tests put a model of this file in its place, so
// it holds single instructions and no logic. Lanes are numbered 4 * group + member.

#include <cuda_pipeline_primitives.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace gradwire::kernels::cuda {

/// Whether the code that a GPU of this compute capability runs has `load_matrices` and `multiply_add`.
inline bool has_matrix_instructions(int capability) {
  constexpr int built[] = {__CUDA_ARCH_LIST__};
  return std::any_of(std::begin(built), std::end(built),
                     [&](int version) { return version >= 800 && version <= 10 * capability; });
}

/// From global to shared memory, both aligned to `bytes`. It is complete after this thread's `await_copies`.
template <int bytes>
__device__ void start_copy(void* to, const void* from) {
  __pipeline_memcpy_async(to, from, bytes);
}

inline __device__ void await_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

/// 2^x, with an error of at most two units in the last place, and with zero for what would be subnormal.
inline __device__ float power_of_two(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

/// Loads four 8 x 8 matrices of 16-bit numbers from shared memory. Lane 8 * i + r names row r of matrix i. Of
/// each matrix, or of its transpose, a lane gets columns 2 * member and the next in row `group`.
template <bool transposed>
__device__ void load_matrices(std::uint32_t (&pairs)[4], const void* row) {
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  }
}

/// c [16, 8] += a [16, 16] b [16, 8], by a whole warp, with a and b in pairs of bfloat16. The PTX manual says
/// under "mma.m16n8k16" which lane holds what.
inline __device__ void multiply_add(float& c0, float& c1, float& c2, float& c3, const std::uint32_t (&a)[4],
                                    std::uint32_t b0, std::uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  __trap();
#endif
}

}  // namespace gradwire::kernels::cuda
