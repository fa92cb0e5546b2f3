// Short names for Highway's vectors. A source file that sets HWY_TARGET_INCLUDE is compiled once for each
// instruction set, and a header named -inl with it: hence this kind of include guard.

#if defined(GRADWIRE_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_SIMD_INL
#undef GRADWIRE_SIMD_INL
#else
#define GRADWIRE_SIMD_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"

/// Defines `run` for a kernel as a call to this processor's build of `function`.
#define GRADWIRE_DISPATCH(Kernel, function) \
  HWY_EXPORT(function);                     \
  void run(const Kernel& kernel) { HWY_DYNAMIC_DISPATCH(function)(kernel); }

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Index lanes = static_cast<Index>(hn::MaxLanes(Floats{}));

/// In a cache line.
inline constexpr Index line_floats = 16;

HWY_INLINE Vector zero() { return hn::Zero(Floats{}); }
HWY_INLINE Vector splat(float value) { return hn::Set(Floats{}, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats{}, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats{}, to); }
HWY_INLINE float total(Vector value) { return hn::GetLane(hn::SumOfLanes(Floats{}, value)); }
HWY_INLINE Vector relu(Vector value) { return hn::IfThenZeroElse(value < zero(), value); }

/// The first `count` lanes from memory, or all if there are that many, and `filler` in the others.
HWY_INLINE Vector load_some(const float* from, Index count, float filler = 0) {
  if (count >= lanes) return load(from);
  std::array<float, lanes> padded;
  padded.fill(filler);
  std::copy_n(from, count, padded.data());
  return load(padded.data());
}

HWY_INLINE void store_some(Vector value, float* to, Index count) {
  if (count >= lanes) return store(value, to);
  std::array<float, lanes> padded;
  store(value, padded.data());
  std::copy_n(padded.data(), count, to);
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
