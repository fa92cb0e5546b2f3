// Matrix products so small that a library would spend most of its time packing them.

#if defined(GRADWIRE_MATMUL_BLOCK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_MATMUL_BLOCK_INL
#undef GRADWIRE_MATMUL_BLOCK_INL
#else
#define GRADWIRE_MATMUL_BLOCK_INL
#endif

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {

/// c [m, n] = a [m, k] b [k, n], or c plus that. The rows of b and c are whole vectors. Elements of a are
/// read one at a time, so a needs no packing.
struct Block {
  Index m;
  Index n;
  Index k;
  Matrix a;
  const float* b;
  Index b_stride;
  float* c;
  Index c_stride;
  bool accumulate;
};

void multiply_block(const Block& block);

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
