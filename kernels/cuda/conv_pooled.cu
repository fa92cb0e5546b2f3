#include <cmath>

#include "kernels/cuda/conv_pooled.hpp"
#include "kernels/cuda/reduce.cuh"

namespace gradwire::kernels::cuda {
namespace {

/// A winner is one of a tile's four corners, row by row, or this where the ReLU stops the gradient.
constexpr std::uint8_t nobody = 4;

constexpr int taps = 9;

/// The 2 x 2 tiles of a convolution's result. Pooling drops an odd row or column.
struct Tiling {
  explicit Tiling(const ConvShape& shape)
      : height(shape.rows.output()),
        width(shape.columns.output()),
        channels(shape.outputs),
        count(shape.batch * (height / 2) * (width / 2)),
        tiles(height / 2, width / 2) {}

  /// Where a corner's first channel lies in the bare convolution.
  __device__ Index offset_of(const Pixel& tile, int corner) const {
    const Index row = tile.image * height + 2 * tile.row + corner / 2;
    return (row * width + 2 * tile.column + corner % 2) * channels.value();
  }

  Index height;
  Index width;
  Divisor channels;
  Index count;
  Pixels tiles;
};

/// x, with zeros all around. Rows and columns count from the padding's edge.
__device__ float padded_input(const ConvShape& shape, const float* x, Pixel at, Index channel) {
  const Index row = at.row - shape.rows.padding;
  const Index column = at.column - shape.columns.padding;
  if (row < 0 || row >= shape.rows.input || column < 0 || column >= shape.columns.input) return 0;
  return x[((at.image * shape.rows.input + row) * shape.columns.input + column) * shape.inputs + channel];
}

struct StoredSums {
  template <int n>
  __device__ void get(const Conv& /*conv*/, const Tiling& tiling, const Pixel& tile, Index channel,
                      Pack<float, n> (&corners)[4]) const {
    for (int corner = 0; corner < 4; ++corner)
      corners[corner] = load<n>(sums + tiling.offset_of(tile, corner) + channel);
  }

  const float* sums;
};

struct DirectSums {
  template <int n>
  __device__ void get(const Conv& conv, const Tiling& /*tiling*/, const Pixel& tile, Index channel,
                      Pack<float, n> (&corners)[4]) const {
    for (Index input = 0; input < conv.shape.inputs; ++input) {
      float patch[4][4];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const Pixel at{tile.image, 2 * tile.row + i / 4, 2 * tile.column + i % 4};
        patch[i / 4][i % 4] = padded_input(conv.shape, conv.x, at, input);
      }
#pragma unroll
      for (int j = 0; j < n; ++j) {
        const float* const filter = conv.weight + ((channel + j) * conv.shape.inputs + input) * taps;
#pragma unroll
        for (int tap = 0; tap < taps; ++tap) {
          for (int corner = 0; corner < 4; ++corner) {
            corners[corner][j] += filter[tap] * patch[corner / 2 + tap / 3][corner % 2 + tap % 3];
          }
        }
      }
    }
  }
};

template <class Sums>
struct PoolTiles {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const auto [tile, channel] = tiling.channels.divide(i);
    Pack<float, n> corners[4] = {};
    sums.get(conv, tiling, tiling.tiles[tile], channel, corners);
    Pack<float, n> best = splat<n>(0.0F);
    Pack<std::uint8_t, n> winner = splat<n>(std::uint8_t{nobody});
    for (int j = 0; j < n; ++j) {
      const float bias = conv.bias != nullptr ? conv.bias[channel + j] : 0.0F;
      for (int corner = 0; corner < 4; ++corner) {
        if (const float value = corners[corner][j] + bias; value > best[j] || std::isnan(value)) {
          best[j] = value;
          winner[j] = static_cast<std::uint8_t>(corner);
        }
      }
    }
    store(conv.y + i, best);
    store(conv.winners + i, winner);
  }

  Conv conv;
  Tiling tiling;
  Sums sums;
};

template <class Sums>
void pool_tiles(const Conv& conv, Sums sums, const Site& site) {
  const Tiling tiling(conv.shape);
  const bool packs = conv.shape.outputs % 4 == 0 && are_aligned(conv.y, conv.winners);
  for_each(Range::packed_if(packs, tiling.count * conv.shape.outputs), PoolTiles<Sums>{conv, tiling, sums},
           site);
}

/// The sum for dbias passes every element anyway, and hands each to its winner on the way.
struct Unpool {
  using State = double;

  static __device__ void merge(State& state, const State& other) { state += other; }

  __device__ void take(State& state, Line line, Share share) const {
    for (Index tile = share.rank; tile < tiling.count; tile += share.size) {
      const Index i = tile * conv.shape.outputs + line.inner;
      const std::uint8_t winner = conv.winners[i];
      const float gradient = conv.dy[i];
      const Pixel at = tiling.tiles[tile];
      for (int corner = 0; corner < 4; ++corner) {
        dsums[tiling.offset_of(at, corner) + line.inner] = corner == winner ? gradient : 0.0F;
      }
      if (winner != nobody) state += gradient;
    }
  }

  __device__ void finish(const State& state, Line line) const {
    if (conv.dbias != nullptr) conv.dbias[line.inner] = static_cast<float>(state);
  }

  ConvBackward conv;
  Tiling tiling;
  float* dsums;
};

/// Only winners have a gradient, so this does a quarter of a dense kernel's multiplications. A line is one
/// filter: `inner` is its output channel, and `outer` its input channel.
struct FilterGradient {
  /// The filter's taps, and then the bias.
  static constexpr int bias = taps;
  using State = Pack<float, bias + 1>;

  static __device__ void merge(State& state, const State& other) {
#pragma unroll
    for (int i = 0; i <= bias; ++i) state[i] += other[i];
  }

  __device__ void take(State& state, Line line, Share share) const {
#pragma unroll 2
    for (Index tile = share.rank; tile < tiling.count; tile += share.size) {
      const Index i = tile * conv.shape.outputs + line.inner;
      const std::uint8_t winner = conv.winners[i];
      const float dy = conv.dy[i];
      const float gradient = winner != nobody ? dy : 0.0F;
      const Pixel at = tiling.tiles[tile];
      const Index row = 2 * at.row + winner / 2 % 2;
      const Index column = 2 * at.column + winner % 2;
#pragma unroll
      for (int tap = 0; tap < taps; ++tap) {
        const Pixel under{at.image, row + tap / 3, column + tap % 3};
        state[tap] += gradient * padded_input(conv.shape, conv.x, under, line.outer);
      }
      state[bias] += gradient;
    }
  }

  __device__ void finish(const State& state, Line line) const {
    if (conv.dbias != nullptr && line.outer == 0) conv.dbias[line.inner] = state[bias];
    float* const filter = conv.dweight + (line.inner * conv.shape.inputs + line.outer) * taps;
#pragma unroll
    for (int tap = 0; tap < taps; ++tap) filter[tap] = state[tap];
  }

  ConvBackward conv;
  Tiling tiling;
};

}  // namespace

void pool_sums(const Conv& conv, const float* sums, const Site& site) {
  pool_tiles(conv, StoredSums{sums}, site);
}

void unpool_gradient(const ConvBackward& conv, float* dsums, const Site& site) {
  const Tiling tiling(conv.shape);
  if (tiling.height % 2 != 0 || tiling.width % 2 != 0) {
    site.clear(dsums, conv.shape.batch * tiling.height * tiling.width * conv.shape.outputs);
  }
  reduce({1, tiling.count, conv.shape.outputs}, Unpool{conv, tiling, dsums}, site);
}

void convolve_directly(const Conv& conv, const Site& site) { pool_tiles(conv, DirectSums{}, site); }

void find_parameter_gradients(const ConvBackward& conv, const Site& site) {
  const Tiling tiling(conv.shape);
  reduce({conv.shape.inputs, tiling.count, conv.shape.outputs}, FilterGradient{conv, tiling}, site);
}

}  // namespace gradwire::kernels::cuda
