#include "kernels/cuda/bf16.hpp"
#include "kernels/cuda/conv.hpp"
#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

__device__ float finished(float value, Index column, const BiasAndRelu& tail) {
  if (tail.bias != nullptr) value += tail.bias[column];
  return tail.relu ? unary::Relu{}(value) : value;
}

struct RoundElements {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const Pack<float, n> values = load<n>(round.x + i);
    Pack<std::uint16_t, n> bits;
    for (int j = 0; j < n; ++j) bits[j] = BFloat16(values[j]).bits;
    store(reinterpret_cast<std::uint16_t*>(round.y + i), bits);
  }

  RoundToBf16 round;
};

struct WidenElements {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const Pack<BFloat16, n> narrow = load<n>(from + i);
    const Index column = columns.divide(i).remainder;
    Pack<float, n> values;
    for (int j = 0; j < n; ++j) values[j] = finished(static_cast<float>(narrow[j]), column + j, tail);
    store(tail.y + i, values);
  }

  const BFloat16* from;
  BiasAndRelu tail;
  Divisor columns;
};

/// Makes row-major matrices [rows, columns] of their transposes.
template <class From, class To>
struct ConvertTransposed {
  __device__ void operator()(Index i) const {
    const auto [matrix, row, column] = places[i];
    to[i] = static_cast<To>(from[(matrix * places.width.value() + column) * places.height.value() + row]);
  }

  Pixels places;
  const From* from;
  To* to;
};

template <class From, class To>
void convert_transposed(Index count, Index rows, Index columns, const From* from, To* to, const Site& site) {
  for_each_single(count * rows * columns, ConvertTransposed<From, To>{Pixels(rows, columns), from, to}, site);
}

struct PadElements {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [row, column] = padded_columns.divide(i);
    Pack<std::uint16_t, n> bits;
    for (int j = 0; j < n; ++j)
      bits[j] = row < pad.rows && column + j < pad.columns ? pad.from[row * pad.stride + column + j].bits : 0;
    store(reinterpret_cast<std::uint16_t*>(pad.to + i), bits);
  }

  PadMatrix pad;
  Divisor padded_columns;
};

struct TrimElements {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    Pack<float, n> values = trim.accumulate ? load<n>(trim.tail.y + i) : splat<n>(0.0F);
    for (int j = 0; j < n; ++j) {
      const auto [row, column] = columns.divide(i + j);
      values[j] = finished(values[j] + trim.from[row * trim.stride + column], column, trim.tail);
    }
    store(trim.tail.y + i, values);
  }

  TrimMatrix trim;
  Divisor columns;
};

}  // namespace

void run(const RoundToBf16& round, const Site& site) {
  for_each(range_of(round.count, round.x, round.y), RoundElements{round}, site);
}

void widen(const BFloat16* from, const BiasAndRelu& tail, const Site& site) {
  const bool in_packs = (tail.bias == nullptr || tail.columns % 4 == 0) && are_aligned(from, tail.y);
  for_each(Range::packed_if(in_packs, tail.rows * tail.columns),
           WidenElements{from, tail, Divisor(tail.columns)}, site);
}

void round_filters(const ConvShape& shape, const float* ours, BFloat16* theirs, const Site& site) {
  convert_transposed(shape.outputs, taps_of(shape), shape.inputs, ours, theirs, site);
}

void widen_filters(const ConvShape& shape, const BFloat16* theirs, float* ours, const Site& site) {
  convert_transposed(shape.outputs, shape.inputs, taps_of(shape), theirs, ours, site);
}

void run(const PadMatrix& pad, const Site& site) {
  for_each(range_of(pad.padded_rows * pad.padded_columns, pad.to),
           PadElements{pad, Divisor(pad.padded_columns)}, site);
}

void run(const TrimMatrix& trim, const Site& site) {
  const BiasAndRelu& tail = trim.tail;
  for_each(range_of(tail.rows * tail.columns, tail.y), TrimElements{trim, Divisor(tail.columns)}, site);
}

}  // namespace gradwire::kernels::cuda
