#pragma once

// Attention's products of 64 x 64 tiles, on ordinary cores and on tensor cores. A block keeps 64 rows of one
// or two matrices, while all the rows of two others pass by, 64 at a time. Both kinds offer:
//
//     Tile                      a thread's part of a result, of which `sharers` neighbours hold each row
//     row, column, feature      where its elements lie: `column` in `dots`, and `feature` in `mix`
//     keep(rows)                prepares rows as the left side of `dots`
//     Passing(first, second)    two matrices, of which `next(more)` brings up the next rows
//     passing.dots(kept, i)     kept times the transpose of the current rows of matrix i
//     passing.mix(sum, w, i)    sum += w times those rows, from the column `slice` on
//
// The whole block must call them.

#include <cuda_bf16.h>

#include "kernels/cuda/each.cuh"
#include "kernels/cuda/instructions.cuh"

namespace gradwire::kernels::cuda::attention {

constexpr int side = 64;
constexpr int block_threads = 4 * warp;

/// One head's vectors, one for each token. Products take it to go on with zeros.
template <class T>
struct Rows {
  __device__ Rows from(Index row, Index column = 0) const {
    return {data + row * stride + column, stride, count - row, width - column};
  }

  T* data;
  Index stride;
  Index count;
  Index width;
};

/// A corner of some rows in shared memory. The padding puts the same column of 8 rows in different banks.
template <class T>
struct alignas(16) Panel {
  /// In pieces of n elements, which must divide the width and be aligned.
  template <int n>
  __device__ void start_loading(const Rows<const T>& rows) {
    constexpr int pieces = side / n;
    constexpr int rows_at_once = block_threads / pieces;
    const int first_row = static_cast<int>(threadIdx.x / pieces);
    const int column = static_cast<int>(threadIdx.x % pieces * n);
    const int end = column < rows.width ? static_cast<int>(min(rows.count, Index{side})) : 0;
    Index offset = first_row * rows.stride + column;
#pragma unroll 8
    for (int pass = 0; pass < side / rows_at_once; ++pass, offset += rows_at_once * rows.stride) {
      const int row = first_row + pass * rows_at_once;
      if (row < end) {
        start_copy<n * sizeof(T)>(&at[row][column], rows.data + offset);
      } else {
        store(&at[row][column], Pack<T, n>{});
      }
    }
  }

  T at[side][side + 16 / sizeof(T)];
};

template <int row_count, int column_count>
struct TileOf {
  static constexpr int rows = row_count;
  static constexpr int columns = column_count;

  /// Calls `visit(i, j)` for each element.
  template <class Visit>
  static __device__ __forceinline__ void each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < rows; ++i) {
#pragma unroll
      for (int j = 0; j < columns; ++j) visit(i, j);
    }
  }

  float at[rows][columns];
};

/// In float32, for any width. Shared memory holds only the two factors of one product, so even the kept rows
/// come from the cache each time.
struct PlainProducts {
  using Element = float;
  using Tile = TileOf<4, 8>;
  using Kept = Rows<const float>;
  static constexpr int sharers = 8;

  static __device__ int member() { return static_cast<int>(threadIdx.x % sharers); }
  static __device__ int row(int i) {
    return static_cast<int>(threadIdx.x / warp * 16 + threadIdx.x % warp / sharers) + 4 * i;
  }
  static __device__ int column(int j) { return member() + sharers * j; }
  static __device__ int feature(int j) { return 4 * member() + j / 4 * 32 + j % 4; }

  static __device__ Kept keep(const Rows<const float>& rows) { return rows; }

  class Passing {
   public:
    __device__ Passing(const Rows<const float>& first, const Rows<const float>& second)
        : matrices_{first, second} {}

    __device__ void next(bool /*more*/) { row_ += side; }

    __device__ __forceinline__ Tile dots(const Kept& kept, int matrix) const {
      Factors& factors = shared();
      Tile sum{};
      for (Index first = 0; first < kept.width; first += side) {
        __syncthreads();
        start_loading(factors.left, kept.from(0, first));
        start_loading(factors.right, matrices_[matrix].from(row_, first));
        await_copies();
        __syncthreads();
        const int depth = static_cast<int>(min(kept.width - first, Index{side}));
#pragma unroll 2
        for (int k = 0; k < depth; k += 4) {
          Pack<float, 4> left[Tile::rows];
          load_left(left, k);
#pragma unroll
          for (int j = 0; j < Tile::columns; ++j) {
            const Pack<float, 4> right = load<4>(&factors.right.at[column(j)][k]);
            TileOf<4, Tile::rows>::each([&](int l, int i) { sum.at[i][j] += left[i][l] * right[l]; });
          }
        }
      }
      return sum;
    }

    __device__ __forceinline__ void mix(Tile& sum, const Tile& weights, int matrix, Index slice) const {
      Factors& factors = shared();
      __syncthreads();
      start_loading(factors.right, matrices_[matrix].from(row_, slice));
      Tile::each([&](int i, int j) { factors.left.at[row(i)][column(j)] = weights.at[i][j]; });
      await_copies();
      __syncthreads();
#pragma unroll 2
      for (int k = 0; k < side; k += 4) {
        Pack<float, 4> left[Tile::rows];
        load_left(left, k);
        TileOf<4, Tile::columns / 4>::each([&](int l, int pack) {
          const Pack<float, 4> right = load<4>(&factors.right.at[k + l][feature(4 * pack)]);
          TileOf<Tile::rows, 4>::each(
              [&](int i, int j) { sum.at[i][4 * pack + j] += left[i][l] * right[j]; });
        });
      }
    }

   private:
    struct Factors {
      Panel<float> left;
      Panel<float> right;
    };

    static __device__ Factors& shared() {
      __shared__ Factors factors;
      return factors;
    }

    static __device__ void start_loading(Panel<float>& panel, const Rows<const float>& rows) {
      const bool in_packs = (lead_of(rows.data) | rows.stride | rows.width) % 4 == 0;
      return in_packs ? panel.start_loading<4>(rows) : panel.start_loading<1>(rows);
    }

    static __device__ void load_left(Pack<float, 4> (&left)[Tile::rows], int k) {
#pragma unroll
      for (int i = 0; i < Tile::rows; ++i) left[i] = load<4>(&shared().left.at[row(i)][k]);
    }

    Rows<const float> matrices_[2];
    Index row_ = -side;
  };
};

/// In bfloat16 with float32 sums. A warp has 16 rows, and a result lies in its registers just as the left
/// side of the next product must. The rows that pass are loaded a step ahead.
struct TensorProducts {
  using Element = BFloat16;
  using Tile = TileOf<2, 16>;
  static constexpr int sharers = 4;
  /// An instruction sums over 16 columns.
  static constexpr int steps = side / 16;

  struct Kept {
    std::uint32_t pairs[steps][4];
  };

  static constexpr bool takes(Index head_width) { return head_width <= side && head_width % 8 == 0; }

  static __device__ int member() { return static_cast<int>(threadIdx.x % sharers); }
  static __device__ int row(int i) {
    return static_cast<int>(threadIdx.x / warp * 16 + threadIdx.x % warp / sharers) + 8 * i;
  }
  static __device__ int column(int j) { return 2 * member() + j / 2 * 8 + j % 2; }
  static __device__ int feature(int j) { return column(j); }

  static __device__ __forceinline__ Kept keep(const Rows<const BFloat16>& rows) {
    return as_left([&](int i, int j) {
      if (row(i) >= rows.count || column(j) >= rows.width) return 0U;
      return *reinterpret_cast<const std::uint32_t*>(rows.from(row(i), column(j)).data);
    });
  }

  class Passing {
   public:
    __device__ Passing(const Rows<const BFloat16>& first, const Rows<const BFloat16>& second)
        : matrices_{first, second} {
      start_loading();
    }

    __device__ void next(bool more) {
      await_copies();
      __syncthreads();  // also, all have finished with the rows before
      current_ ^= 1;
      if (more) start_loading();
    }

    __device__ __forceinline__ Tile dots(const Kept& kept, int matrix) const {
      Tile sum{};
      multiply<false>(sum, kept, panel(current_, matrix));
      return sum;
    }

    __device__ __forceinline__ void mix(Tile& sum, const Tile& weights, int matrix, Index /*slice*/) const {
      const Kept left = as_left([&](int i, int j) {
        const __nv_bfloat162 pair = __floats2bfloat162_rn(weights.at[i][j], weights.at[i][j + 1]);
        return *reinterpret_cast<const std::uint32_t*>(&pair);
      });
      multiply<true>(sum, left, panel(current_, matrix));
    }

   private:
    static __device__ Panel<BFloat16>& panel(int buffer, int matrix) {
      __shared__ Panel<BFloat16> panels[2][2];
      return panels[buffer][matrix];
    }

    __device__ __forceinline__ void start_loading() {
#pragma unroll
      for (int matrix = 0; matrix < 2; ++matrix)
        panel(current_ ^ 1, matrix).start_loading<8>(matrices_[matrix].from(loaded_));
      loaded_ += side;
    }

    Rows<const BFloat16> matrices_[2];
    Index loaded_ = 0;
    int current_ = 1;
  };

 private:
  /// `pair_at(i, j)` gives a tile's elements (i, j) and (i, j + 1).
  template <class PairAt>
  static __device__ __forceinline__ Kept as_left(const PairAt& pair_at) {
    Kept left;
    TileOf<steps, 4>::each(
        [&](int step, int k) { left.pairs[step][k] = pair_at(k % 2, 4 * step + k / 2 * 2); });
    return left;
  }

  /// Sums down the columns of the panel, or else along its rows.
  template <bool down>
  static __device__ __forceinline__ void multiply(Tile& sum, const Kept& left, const Panel<BFloat16>& right) {
    // Of a square of 16 x 16, matrices 0 and 1 make the first 8 columns of the result, and 2 and 3 the
    // others.
    const int lane = static_cast<int>(threadIdx.x % warp);
    const int summed = lane / 8 % 2 * 8;
    const int result = lane / 16 * 8;
    TileOf<steps, steps>::each([&](int step, int square) {
      std::uint32_t b[4];
      load_matrices<down>(b, down ? &right.at[16 * step + summed + lane % 8][16 * square + result]
                                  : &right.at[16 * square + result + lane % 8][16 * step + summed]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int j = 4 * square + 2 * half;
        multiply_add(sum.at[0][j], sum.at[0][j + 1], sum.at[1][j], sum.at[1][j + 1], left.pairs[step],
                     b[2 * half], b[2 * half + 1]);
      }
    });
  }
};

}  // namespace gradwire::kernels::cuda::attention
