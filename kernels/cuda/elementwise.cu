#include "kernels/cuda/strided.cuh"
#include "kernels/dropout.hpp"

namespace gradwire::kernels::cuda {
namespace {

template <class Op>
struct Apply {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    Pack<float, n> values = load<n>(x + i);
    for (int j = 0; j < n; ++j) values[j] = op(values[j]);
    store(y + i, values);
  }

  Op op;
  const float* x;
  float* y;
};

template <class Op>
struct ApplyGradient {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const Pack<float, n> values = load<n>(saved + i);
    Pack<float, n> gradients = load<n>(dy + i);
    for (int j = 0; j < n; ++j) gradients[j] = op.gradient(values[j], gradients[j]);
    store(dx + i, gradients);
  }

  Op op;
  const float* saved;
  const float* dy;
  float* dx;
};

template <class Op, class T>
struct Combine {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const Walk::Offsets at = walk[i];
    const Pack<T, n> left = walk.read<n>(1, a, at);
    const Pack<T, n> right = walk.read<n>(2, b, at);
    Pack<float, n> results;
    for (int j = 0; j < n; ++j) results[j] = op(left[j], right[j]);
    store(y + at[0], results);
  }

  Op op;
  Walk walk;
  const T* a;
  const T* b;
  float* y;
};

template <class T, class Op, class Kernel>
void combine(Op op, const Kernel& kernel, const Site& site) {
  const Walk walk(extents_of(kernel.shape), {kernel.y.strides, kernel.a.strides, kernel.b.strides});
  const Combine<Op, T> body{op, walk, static_cast<const T*>(kernel.a.data),
                            static_cast<const T*>(kernel.b.data), kernel.y.data};
  for_each(walk.range(body.y, body.a, body.b), body, site);
}

struct Relate {
  template <class T>
  __device__ float operator()(T a, T b) const {
    return (or_less && a < b) || (or_equal && a == b) ? 1.0F : 0.0F;
  }

  bool or_less;
  bool or_equal;
};

struct Drop {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    Pack<float, n> values = load<n>(dropout.x + i);
    for (int j = 0; j < n; ++j) {
      const std::uint64_t counter = dropout.first_counter + static_cast<std::uint64_t>(i + j);
      values[j] *= is_dropped(dropout.probability, dropout.key, counter) ? 0.0F : scale;
    }
    store(dropout.y + i, values);
  }

  Dropout dropout;
  float scale;
};

struct AddBiasAndActivate {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    Pack<float, n> values = load<n>(tail.y + i);
    const Index column = columns.divide(i).remainder;
    for (int j = 0; j < n; ++j) {
      if (tail.bias != nullptr) values[j] += tail.bias[column + j];
      if (tail.relu) values[j] = unary::Relu{}(values[j]);
    }
    store(tail.y + i, values);
  }

  BiasAndRelu tail;
  Divisor columns;
};

}  // namespace

void run(const Unary& unary, const Site& site) {
  const Range range = range_of(unary.count, unary.x, unary.y);
  std::visit([&]<class Op>(Op op) { for_each(range, Apply<Op>{op, unary.x, unary.y}, site); }, unary.op);
}

void run(const UnaryBackward& unary, const Site& site) {
  const Range range = range_of(unary.count, unary.saved, unary.dy, unary.dx);
  std::visit(
      [&]<class Op>(Op op) {
        for_each(range, ApplyGradient<Op>{op, unary.saved, unary.dy, unary.dx}, site);
      },
      unary.op);
}

void run(const Binary& binary, const Site& site) {
  std::visit([&](auto op) { combine<float>(op, binary, site); }, binary.op);
}

void run(const Compare& compare, const Site& site) {
  const Relate op{compare.relation != Compare::Relation::equal, compare.relation != Compare::Relation::less};
  return compare.dtype == DType::float32 ? combine<float>(op, compare, site)
                                         : combine<double>(op, compare, site);
}

void run(const Dropout& dropout, const Site& site) {
  const float scale = scale_of_kept(dropout.probability);
  for_each(range_of(dropout.count, dropout.x, dropout.y), Drop{dropout, scale}, site);
}

void run(const BiasAndRelu& tail, const Site& site) {
  if (tail.bias == nullptr && !tail.relu) return;
  for_each(Range::packed_if(tail.columns % 4 == 0 && are_aligned(tail.y), tail.rows * tail.columns),
           AddBiasAndActivate{tail, Divisor(tail.columns)}, site);
}

}  // namespace gradwire::kernels::cuda
