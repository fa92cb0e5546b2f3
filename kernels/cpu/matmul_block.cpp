#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul_block.cpp"
#include <hwy/foreach_target.h>

#include <utility>

#include "kernels/cpu/matmul_block-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

// The largest tile whose sums, with one row of b and one element of a, fit in 16 or 32 registers.
constexpr Index tile_rows = 6;
constexpr Index tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr Index tile_columns = tile_vectors * lanes;

template <int Rows, int Vectors>
void multiply_tile(const Block& tile) {
  const float* a = tile.a.data;
  const float* b = tile.b;
  float* const c = tile.c;
  const Index a_row_stride = tile.a.row_stride;
  const Index a_column_stride = tile.a.column_stride;
  const Index b_stride = tile.b_stride;
  const Index c_stride = tile.c_stride;

  Vector sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = zero();

#pragma GCC unroll 2
  for (Index steps = tile.k; steps > 0; --steps, a += a_column_stride, b += b_stride) {
    Vector b_row[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) b_row[v] = load(b + v * lanes);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const Vector a_value = splat(a[row * a_row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[row][v] = hn::MulAdd(a_value, b_row[v], sums[row][v]);
    }
  }

  const bool accumulate = tile.accumulate;
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    float* const place = c + i / Vectors * c_stride + i % Vectors * lanes;
    const Vector sum = sums[i / Vectors][i % Vectors];
    store(accumulate ? sum + load(place) : sum, place);
  }
}

template <int... Number>
constexpr auto all_tiles(std::integer_sequence<int, Number...> /*numbers*/) {
  return std::array{&multiply_tile<Number / tile_vectors + 1, Number % tile_vectors + 1>...};
}

constexpr auto tiles = all_tiles(std::make_integer_sequence<int, tile_rows * tile_vectors>{});

/// The height of the next tile. A tile under four rows cannot hide an addition's latency, so the last ones
/// share their rows evenly.
Index next_tile_rows(Index rows_left) {
  return rows_left > 3 * tile_rows ? tile_rows : divide_up(rows_left, divide_up(rows_left, tile_rows));
}

}  // namespace

void multiply_block(const Block& block) {
  Block tile = block;
  for (Index row = 0; row < block.m; row += tile.m) {
    tile.m = next_tile_rows(block.m - row);
    tile.a.data = block.a.data + row * block.a.row_stride;
    for (Index column = 0; column < block.n; column += tile_columns) {
      tile.n = std::min(tile_columns, block.n - column);
      tile.b = block.b + column;
      tile.c = block.c + row * block.c_stride + column;
      tiles[(tile.m - 1) * tile_vectors + tile.n / lanes - 1](tile);
    }
  }
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
