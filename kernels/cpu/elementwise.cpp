#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <functional>

#include "kernels/cpu/math-inl.hpp"
#include "kernels/cpu/rows.hpp"
#include "kernels/dropout.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

// The compiler vectorises the shared scalar functors, but for those that call the math library.
HWY_INLINE Vector on_vector(unary::Exp /*op*/, Vector x) { return exp(x); }
HWY_INLINE Vector on_vector(unary::Log /*op*/, Vector x) { return log(x); }
HWY_INLINE Vector on_vector(unary::Tanh /*op*/, Vector x) { return tanh(x); }
HWY_INLINE Vector on_vector(unary::Sigmoid /*op*/, Vector x) { return sigmoid(x); }

HWY_INLINE Vector share_below(unary::Gelu op, Vector x) {
  return splat(0.5F) * erfc(splat(-op.sqrt_half) * x);
}
HWY_INLINE Vector on_vector(unary::Gelu op, Vector x) { return x * share_below(op, x); }
HWY_INLINE Vector slope(unary::Gelu op, Vector x) {
  return share_below(op, x) + x * splat(op.peak_density) * exp(splat(-0.5F) * x * x);
}

HWY_INLINE Vector share_below(unary::GeluTanh op, Vector x) {
  return sigmoid(x * hn::MulAdd(splat(op.cubic), x * x, splat(op.linear)));
}
HWY_INLINE Vector on_vector(unary::GeluTanh op, Vector x) { return x * share_below(op, x); }
HWY_INLINE Vector slope(unary::GeluTanh op, Vector x) {
  const Vector share = share_below(op, x);
  return share + share * (splat(1) - share) * x * hn::MulAdd(splat(3 * op.cubic), x * x, splat(op.linear));
}

template <class Op>
void apply(Op op, const float* x, float* y, Index count) {
  if constexpr (requires { on_vector(op, zero()); }) {
    for (Index i = 0; i < count; i += lanes) {
      store_some(on_vector(op, load_some(x + i, count - i)), y + i, count - i);
    }
  } else {
#pragma omp simd
    for (Index i = 0; i < count; ++i) y[i] = op(x[i]);
  }
}

template <class Op>
void apply_gradient(Op op, const float* saved, const float* dy, float* dx, Index count) {
  if constexpr (requires { slope(op, zero()); }) {
    for (Index i = 0; i < count; i += lanes) {
      store_some(load_some(dy + i, count - i) * slope(op, load_some(saved + i, count - i)), dx + i,
                 count - i);
    }
  } else {
#pragma omp simd
    for (Index i = 0; i < count; ++i) dx[i] = op.gradient(saved[i], dy[i]);
  }
}

template <class Op, class T>
void combine_row(Op op, const T* a, const T* b, float* y, const Row& row) {
  a += row.offset[1];
  b += row.offset[2];
  y += row.offset[0];
  const Index length = row.length;
  using Steps = std::array<Index, 3>;
  if (row.stride == Steps{1, 1, 1}) {  // NOLINT(bugprone-branch-clone): it cannot see into OpenMP loops
#pragma omp simd
    for (Index i = 0; i < length; ++i) y[i] = op(a[i], b[i]);
  } else if (const T right = *b; row.stride == Steps{1, 1, 0}) {
#pragma omp simd
    for (Index i = 0; i < length; ++i) y[i] = op(a[i], right);
  } else if (const T left = *a; row.stride == Steps{1, 0, 1}) {
#pragma omp simd
    for (Index i = 0; i < length; ++i) y[i] = op(left, b[i]);
  } else {
    for (Index i = 0; i < length; ++i) y[i * row.stride[0]] = op(a[i * row.stride[1]], b[i * row.stride[2]]);
  }
}

template <class T, class Op, class Kernel>
void combine(Op op, const Kernel& kernel) {
  for_each_row(kernel.shape, {kernel.y.strides, kernel.a.strides, kernel.b.strides}, [&](const Row& row) {
    combine_row(op, static_cast<const T*>(kernel.a.data), static_cast<const T*>(kernel.b.data), kernel.y.data,
                row);
  });
}

template <class T>
void compare_as(const Compare& compare) {
  if (compare.relation == Compare::Relation::less) return combine<T>(std::less<T>{}, compare);
  if (compare.relation == Compare::Relation::equal) return combine<T>(std::equal_to<T>{}, compare);
  return combine<T>(std::less_equal<T>{}, compare);
}

void drop(const Dropout dropout, Index begin, Index end) {
  const float scale = scale_of_kept(dropout.probability);
#pragma omp simd
  for (Index i = begin; i < end; ++i) {
    const std::uint64_t counter = dropout.first_counter + static_cast<std::uint64_t>(i);
    dropout.y[i] = dropout.x[i] * (is_dropped(dropout.probability, dropout.key, counter) ? 0.0F : scale);
  }
}

}  // namespace

void run_unary(const Unary& unary) {
  parallel_for(unary.count, 1, [&](Index begin, Index end) {
    std::visit([&](auto op) { apply(op, unary.x + begin, unary.y + begin, end - begin); }, unary.op);
  });
}

void run_unary_backward(const UnaryBackward& unary) {
  parallel_for(unary.count, 1, [&](Index begin, Index end) {
    const auto visitor = [&](auto op) {
      apply_gradient(op, unary.saved + begin, unary.dy + begin, unary.dx + begin, end - begin);
    };
    std::visit(visitor, unary.op);
  });
}

void run_binary(const Binary& binary) {
  std::visit([&](auto op) { combine<float>(op, binary); }, binary.op);
}

void run_compare(const Compare& compare) {
  return compare.dtype == DType::float32 ? compare_as<float>(compare) : compare_as<double>(compare);
}

void run_dropout(const Dropout& dropout) {
  parallel_for(dropout.count, 4, [&](Index begin, Index end) { drop(dropout, begin, end); });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(Unary, run_unary)
GRADWIRE_DISPATCH(UnaryBackward, run_unary_backward)
GRADWIRE_DISPATCH(Binary, run_binary)
GRADWIRE_DISPATCH(Compare, run_compare)
GRADWIRE_DISPATCH(Dropout, run_dropout)
}  // namespace gradwire::kernels::cpu
#endif
