// Highway's transcendental functions, extended to every input: its own leave NaN and the far ends undefined.

#if defined(GRADWIRE_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_MATH_INL
#undef GRADWIRE_MATH_INL
#else
#define GRADWIRE_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <limits>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// `x` held to a range, with NaN as zero.
HWY_INLINE Vector bounded(Vector x, float low, float high) {
  return hn::Min(hn::Max(hn::IfThenZeroElse(hn::IsNaN(x), x), splat(low)), splat(high));
}

HWY_INLINE Vector keep_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }

HWY_INLINE Vector exp(Vector x) { return keep_nan(x, hn::Exp(Floats{}, bounded(x, -105, 89))); }

HWY_INLINE Vector tanh(Vector x) { return keep_nan(x, hn::Tanh(Floats{}, bounded(x, -10, 10))); }

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

/// A Chebyshev fit whose relative error is under 1.2e-7, from Numerical Recipes, section 6.2.
HWY_INLINE Vector erfc(Vector x) {
  constexpr std::array fit{0.17087277F,  -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F,
                           -0.18628806F, 0.09678418F,  0.37409196F, 1.00002368F,  -1.26551223F};
  const Vector t = splat(1) / hn::MulAdd(splat(0.5F), hn::Abs(x), splat(1));
  Vector power = zero();
  for (const float coefficient : fit) power = hn::MulAdd(power, t, splat(coefficient));
  const Vector tail = t * exp(hn::NegMulAdd(x, x, power));
  return hn::IfThenElse(x < zero(), splat(2) - tail, tail);
}

HWY_INLINE Vector log(Vector x) {
  const Vector at_zero = hn::IfThenElse(x == zero(), splat(-infinity), hn::NaN(Floats{}));
  const Vector positive = hn::IfThenElse(x == splat(infinity), x, hn::Log(Floats{}, x));
  return hn::IfThenElse(x > zero(), positive, at_zero);
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
