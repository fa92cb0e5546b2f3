#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bf16.cpp"
#include <hwy/foreach_target.h>

#include <oneapi/dnnl/dnnl.h>

#include "kernels/cpu/bf16.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

void round_some(const float* x, BFloat16* y, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) y[i].bits = BFloat16(x[i]).bits;
}

}  // namespace

void run_round(const RoundToBf16& round) {
  parallel_for(round.count, 1,
               [&](Index begin, Index end) { round_some(round.x + begin, round.y + begin, end - begin); });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {

GRADWIRE_DISPATCH(RoundToBf16, run_round)

bool multiplies_bf16() {
  // Each instruction set's number has the bits of those that it includes.
  constexpr unsigned needed = dnnl_cpu_isa_avx512_core_bf16;
  return (static_cast<unsigned>(dnnl_get_effective_cpu_isa()) & needed) == needed;
}

}  // namespace gradwire::kernels::cpu
#endif
