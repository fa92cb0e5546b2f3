// A thread for each result. A sample's vectors are a few kilobytes, which its threads share through the
// cache.

#include <cmath>

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

/// The larger of a pair's two vectors.
__device__ Index first_of(Index pair) {
  auto vector = static_cast<Index>((1 + std::sqrt(static_cast<float>(8 * pair + 1))) / 2);
  while (PairsShape::pairs_before(vector) > pair) --vector;  // the root may be rounded either way
  while (PairsShape::pairs_before(vector + 1) <= pair) ++vector;
  return vector;
}

template <int n>
struct DotOfPair {
  __device__ void operator()(Index i) const {
    const auto [sample, pair] = pairs.divide(i);
    const Index first = first_of(pair);
    const float* const a = x + (sample * shape.vectors + first) * shape.width;
    const float* const b =
        x + (sample * shape.vectors + pair - PairsShape::pairs_before(first)) * shape.width;
    float sum = 0;
    for (Index k = 0; k < shape.width; k += n) {
      const Pack<float, n> left = load<n>(a + k);
      const Pack<float, n> right = load<n>(b + k);
      for (int j = 0; j < n; ++j) sum += left[j] * right[j];
    }
    y[i] = sum;
  }

  PairsShape shape;
  Divisor pairs;
  const float* x;
  float* y;
};

struct CollectFromPairs {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [row, column] = width.divide(i);
    const auto [sample, own] = vectors.divide(row);
    const float* const others = x + sample * shape.vectors * shape.width + column;
    const float* const gradients = dy + sample * shape.pairs();
    Pack<float, n> sum = splat<n>(0.0F);
    for (Index other = 0; other < shape.vectors; ++other) {
      if (other == own) continue;
      const float gradient = gradients[PairsShape::pairs_before(std::max(own, other)) + std::min(own, other)];
      const Pack<float, n> values = load<n>(others + other * shape.width);
      for (int j = 0; j < n; ++j) sum[j] += gradient * values[j];
    }
    store(dx + i, sum);
  }

  PairsShape shape;
  Divisor vectors;
  Divisor width;
  const float* x;
  const float* dy;
  float* dx;
};

}  // namespace

void run(const PairwiseDots& dots, const Site& site) {
  const PairsShape& shape = dots.shape;
  const Divisor pairs(shape.pairs());
  if (are_aligned(dots.x) && shape.width % 4 == 0) {
    for_each_single(shape.batch * shape.pairs(), DotOfPair<4>{shape, pairs, dots.x, dots.y}, site);
  } else {
    for_each_single(shape.batch * shape.pairs(), DotOfPair<1>{shape, pairs, dots.x, dots.y}, site);
  }
}

void run(const PairwiseDotsBackward& dots, const Site& site) {
  const PairsShape& shape = dots.shape;
  const bool packed = are_aligned(dots.x, dots.dx) && shape.width % 4 == 0;
  for_each(Range::packed_if(packed, shape.batch * shape.vectors * shape.width),
           CollectFromPairs{shape, Divisor(shape.vectors), Divisor(shape.width), dots.x, dots.dy, dots.dx},
           site);
}

}  // namespace gradwire::kernels::cuda
