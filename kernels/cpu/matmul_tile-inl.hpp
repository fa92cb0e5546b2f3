// The innermost matrix product: a tile of the result, held in registers.

#if defined(GRADWIRE_MATMUL_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_MATMUL_TILE_INL
#undef GRADWIRE_MATMUL_TILE_INL
#else
#define GRADWIRE_MATMUL_TILE_INL
#endif

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {

// The largest tile whose sums, with one row of b and one element of a, fit in 16 or 32 registers.
inline constexpr Index tile_rows = 6;
inline constexpr Index tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
inline constexpr Index tile_columns = tile_vectors * lanes;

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

/// For a block no larger than a tile.
void multiply_tile(const Block& tile);

/// For a block whose operands are in cache.
void multiply_block(const Block& block);

/// The height of the next tile. A tile under four rows cannot hide an addition's latency, so the last ones
/// share their rows evenly.
HWY_INLINE Index next_tile_rows(Index rows_left) {
  return rows_left > 3 * tile_rows ? tile_rows : divide_up(rows_left, divide_up(rows_left, tile_rows));
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
