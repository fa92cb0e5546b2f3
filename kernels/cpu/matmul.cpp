// Matrix products. A layer's three products at a small batch use each weight only a few dozen times, so a
// library that first packs the weights spends much of its time waiting for memory. For those, this file reads
// the weights where they lie and fetches ahead while it multiplies. Larger products go to oneDNN.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cpp"
#include <hwy/foreach_target.h>

#include <oneapi/dnnl/dnnl.h>

#include "base/fail.hpp"
#include "kernels/cpu/matmul_tile-inl.hpp"
#include "kernels/cpu/memory.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

/// A product is thin if one of its extents is at most this.
constexpr Index thin = 128;

// The packed block of b stays in the second-level cache, beside the next one on its way in.
constexpr Index block_depth = 256;
constexpr Index block_floats = 32 * 1024;

constexpr Index line_floats = 16;

/// Fetches the rows of a matrix into cache in instalments, one between each two tiles.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const float* data, Index rows, Index columns, Index stride, Index instalments)
      : row_(data),
        rows_(rows),
        columns_(columns),
        stride_(stride),
        lines_(divide_up(rows * divide_up(columns, line_floats), instalments)) {}

  HWY_INLINE void fetch_some() {
    for (Index line = 0; line < lines_ && rows_ > 0; ++line) {
      __builtin_prefetch(row_ + column_, 0, 2);
      column_ += line_floats;
      if (column_ < columns_) continue;
      column_ = 0;
      if (--rows_ > 0) row_ += stride_;
    }
  }

 private:
  const float* row_ = nullptr;
  Index column_ = 0;
  Index rows_ = 0;
  Index columns_ = 0;
  Index stride_ = 0;
  Index lines_ = 0;
};

/// to[row][column] = from(row, column), for a matrix whose columns lie side by side.
void copy_transposed(const Matrix& from, Index rows, Index columns, float* HWY_RESTRICT to, Index to_stride) {
  // In strips: all of a matrix's columns may compete for one set of the cache.
  constexpr Index strip = 4;
  const Index stride = from.column_stride;
  Index column = 0;
  for (; column + strip <= columns; column += strip) {
    const float* const source = from.data + column * stride;
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < strip; ++i) to[row * to_stride + column + i] = source[i * stride + row];
    }
  }
  for (; column < columns; ++column) {
    for (Index row = 0; row < rows; ++row) to[row * to_stride + column] = from.data[column * stride + row];
  }
}

/// Copies b [depth, width] into panels [depth, tile_columns], the last one padded with zeros.
void pack(const Matrix& b, Index depth, Index width, float* packed) {
  const Index whole = width / tile_columns * tile_columns;
  if (whole < width) std::fill_n(packed + whole * depth, depth * tile_columns, 0.0F);
  if (b.column_stride != 1) {
    for (Index column = 0; column < width; column += tile_columns) {
      copy_transposed(b.from(0, column), depth, std::min(tile_columns, width - column),
                      packed + column * depth, tile_columns);
    }
    return;
  }
  for (Index column = 0; column < width; column += tile_columns) {
    for (Index row = 0; row < depth; ++row) {
      const float* const from = b.data + row * b.row_stride + column;
      float* const to = packed + column * depth + row * tile_columns;
      if (column == whole) {
        std::copy_n(from, width - whole, to);
      } else {
        for (Index v = 0; v < tile_columns; v += lanes) store(load(from + v), to + v);
      }
    }
  }
}

/// For a tile whose last vector sticks out of c.
void multiply_ragged(const Block& tile) {
  std::array<float, tile_rows * tile_columns> sums;
  multiply_tile({tile.m, divide_up(tile.n, lanes) * lanes, tile.k, tile.a, tile.b, tile.b_stride, sums.data(),
                 tile_columns, false});
  for (Index row = 0; row < tile.m; ++row) {
    float* const c = tile.c + row * tile.c_stride;
    for (Index i = 0; i < tile.n; ++i) c[i] = sums[row * tile_columns + i] + (tile.accumulate ? c[i] : 0.0F);
  }
}

/// Multiplies all rows of a by one packed block of b.
void multiply_packed(const Block& block, Lookahead next_b) {
  const Index panels = divide_up(block.n, tile_columns);
  std::array<float, block_depth * tile_rows> gathered;
  Block tile = block;
  for (Index row = 0; row < block.m; row += tile.m) {
    tile.m = next_tile_rows(block.m - row);
    tile.a = block.a.from(row, 0);
    Lookahead next_a;
    if (tile.a.column_stride != 1) {
      for (Index k = 0; k < block.k; ++k) {
        for (Index i = 0; i < tile.m; ++i) gathered[k * tile_rows + i] = *tile.a.from(i, k).data;
      }
      tile.a = {gathered.data(), 1, tile_rows};
    } else if (const Index left = block.m - row - tile.m; left > 0) {
      next_a = {tile.a.from(tile.m, 0).data, std::min(tile_rows, left), block.k, tile.a.row_stride, panels};
    }
    for (Index column = 0; column < block.n; column += tile_columns) {
      tile.n = std::min(tile_columns, block.n - column);
      tile.b = block.b + column * block.k;
      tile.c = block.c + row * block.c_stride + column;
      next_a.fetch_some();
      next_b.fetch_some();
      for (Index i = 0; i < tile.m; ++i) __builtin_prefetch(tile.c + i * tile.c_stride + tile.n - 1, 1);
      tile.n % lanes == 0 ? multiply_tile(tile) : multiply_ragged(tile);
    }
  }
}

/// One thread's share of a thin product, without bias or ReLU.
void multiply_serially(const MatMul& product, Index c_stride) {
  const Index depth = divide_up(product.k, divide_up(product.k, block_depth));
  const Index all_panels = divide_up(product.n, tile_columns);
  const Index panels = divide_up(all_panels, divide_up(all_panels * tile_columns * depth, block_floats));
  const Index width = panels * tile_columns;
  const Scratch packed(depth * width);
  for (Index k = 0; k < product.k; k += depth) {
    for (Index column = 0; column < product.n; column += width) {
      const Block block{product.m,
                        std::min(width, product.n - column),
                        std::min(depth, product.k - k),
                        product.a.from(0, k),
                        packed.data(),
                        tile_columns,
                        product.c + column,
                        c_stride,
                        product.accumulate || k > 0};
      pack(product.b.from(k, column), block.k, block.n, packed.data());

      const Index next_column = column + width < product.n ? column + width : 0;
      const Index next_k = next_column == 0 ? k + depth : k;
      Lookahead next_b;
      if (product.b.column_stride == 1 && next_k < product.k) {
        next_b = {product.b.from(next_k, next_column).data, std::min(depth, product.k - next_k),
                  std::min(width, product.n - next_column), product.b.row_stride,
                  divide_up(block.m, tile_rows) * divide_up(block.n, tile_columns)};
      }
      multiply_packed(block, next_b);
    }
  }
}

/// Divides the longer side of c among the threads.
void multiply_thin(const MatMul& product) {
  const bool by_rows = product.m >= product.n;
  const Index length = by_rows ? product.m : product.n;
  const Index unit = by_rows ? tile_rows : tile_columns;
  const Index cycles = unit * (by_rows ? product.n : product.m) * product.k / (2 * lanes);
  parallel_for(divide_up(length, unit), cycles, [&](Index begin, Index end) {
    const Index first = begin * unit;
    MatMul part = product;
    (by_rows ? part.m : part.n) = std::min(end * unit, length) - first;
    (by_rows ? part.a : part.b) = by_rows ? product.a.from(first, 0) : product.b.from(0, first);
    part.c += by_rows ? first * product.n : first;
    multiply_serially(part, product.n);
  });
}

/// Computes the transpose of c, so that b, the larger operand, is the one that needs no packing.
void multiply_thin_transposed(const MatMul& product) {
  const Scratch flipped(product.n * product.m);
  multiply_thin(
      {product.n, product.m, product.k, product.b.transposed(), product.a.transposed(), flipped.data()});
  constexpr Index band = 64;
  for (Index column = 0; column < product.n; column += band) {
    copy_transposed(Matrix{flipped.data(), 1, product.m}.from(0, column), product.m,
                    std::min(band, product.n - column), product.c + column, product.n);
  }
}

void multiply_with_onednn(const MatMul& product) {
  const auto order = [](const Matrix& matrix) { return matrix.column_stride == 1 ? 'N' : 'T'; };
  const auto stride = [](const Matrix& matrix) { return std::max(matrix.row_stride, matrix.column_stride); };
  const dnnl_status_t status = dnnl_sgemm(
      order(product.a), order(product.b), product.m, product.n, product.k, 1, product.a.data,
      stride(product.a), product.b.data, stride(product.b), product.accumulate ? 1 : 0, product.c, product.n);
  if (status != dnnl_success) fail<Error>("matmul: oneDNN failed with status {}", static_cast<int>(status));
}

void add_bias_and_activate(const MatMul product, Index begin, Index end) {
  for (Index row = begin; row < end; ++row) {
    float* const c = product.c + row * product.n;
    for (Index i = 0; i < product.n; i += lanes) {
      Vector value = load_some(c + i, product.n - i);
      if (product.bias != nullptr) value += load_some(product.bias + i, product.n - i);
      store_some(product.relu ? relu(value) : value, c + i, product.n - i);
    }
  }
}

}  // namespace

void run_matmul(const MatMul& product) {
  if (product.m == 0 || product.n == 0) return;
  if (product.k == 0) {
    if (!product.accumulate) std::fill_n(product.c, product.m * product.n, 0.0F);
  } else if (std::min({product.m, product.n, product.k}) > thin) {
    multiply_with_onednn(product);
  } else if (product.b.column_stride != 1 && product.m < product.n && !product.accumulate) {
    multiply_thin_transposed(product);
  } else {
    multiply_thin(product);
  }
  if (product.bias == nullptr && !product.relu) return;
  parallel_for(product.m, product.n / 4,
               [&](Index begin, Index end) { add_bias_and_activate(product, begin, end); });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(MatMul, run_matmul)
}  // namespace gradwire::kernels::cpu
#endif
