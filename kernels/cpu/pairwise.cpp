// Each sample is one small matrix product, on operands that stay in the first-level cache.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pairwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/matmul_block-inl.hpp"
#include "kernels/cpu/memory.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

Index cycles_per_sample(const PairsShape& shape) {
  return shape.vectors * shape.vectors * (shape.width / lanes + 1) + 100;
}

/// A matrix of zeros whose rows are whole cache lines.
class Padded {
 public:
  Padded(Index rows, Index columns)
      : stride_(divide_up(columns, line_floats) * line_floats), memory_(rows * stride_) {
    std::fill_n(memory_.data(), rows * stride_, 0.0F);
  }

  [[nodiscard]] Index stride() const { return stride_; }
  [[nodiscard]] float* operator[](Index row) const { return memory_.data() + row * stride_; }

 private:
  Index stride_;
  Scratch memory_;
};

}  // namespace

/// The lower triangle of x times its transpose, in strips of columns that start at the diagonal.
void run_pairwise_dots(const PairwiseDots& dots) {
  const Index vectors = dots.shape.vectors;
  const Index width = dots.shape.width;
  parallel_for(dots.shape.batch, cycles_per_sample(dots.shape), [&](Index begin, Index end) {
    const Padded transposed(width, vectors);
    const Padded products(vectors, vectors);
    for (Index sample = begin; sample < end; ++sample) {
      const float* const x = dots.x + sample * vectors * width;
      for (Index i = 0; i < vectors; ++i) {
        for (Index k = 0; k < width; ++k) transposed[k][i] = x[i * width + k];
      }
      for (Index column = 0; column + 1 < vectors; column += line_floats) {
        const Index row = column + 1;
        multiply_block({vectors - row,
                        line_floats,
                        width,
                        {x + row * width, width, 1},
                        transposed[0] + column,
                        transposed.stride(),
                        products[row] + column,
                        products.stride(),
                        false});
      }
      float* y = dots.y + sample * dots.shape.pairs();
      for (Index i = 1; i < vectors; ++i) y = std::copy_n(products[i], i, y);
    }
  });
}

/// dx is the symmetric matrix of the pairs' gradients times x.
void run_pairwise_dots_backward(const PairwiseDotsBackward& dots) {
  const Index vectors = dots.shape.vectors;
  const Index width = dots.shape.width;
  parallel_for(dots.shape.batch, cycles_per_sample(dots.shape), [&](Index begin, Index end) {
    const Padded symmetric(vectors, vectors);
    const Padded padded_x(vectors, width);
    const Padded padded_dx(vectors, width);
    const auto multiply = [&](const float* x, float* dx, Index stride) {
      multiply_block(
          {vectors, stride, vectors, {symmetric[0], symmetric.stride(), 1}, x, stride, dx, stride, false});
    };
    for (Index sample = begin; sample < end; ++sample) {
      const float* dy = dots.dy + sample * dots.shape.pairs();
      for (Index i = 1; i < vectors; ++i) {
        for (Index j = 0; j < i; ++j) symmetric[i][j] = symmetric[j][i] = *dy++;
      }
      const float* const x = dots.x + sample * vectors * width;
      float* const dx = dots.dx + sample * vectors * width;
      if (width % lanes == 0) {
        multiply(x, dx, width);
        continue;
      }
      for (Index i = 0; i < vectors; ++i) std::copy_n(x + i * width, width, padded_x[i]);
      multiply(padded_x[0], padded_dx[0], padded_x.stride());
      for (Index i = 0; i < vectors; ++i) std::copy_n(padded_dx[i], width, dx + i * width);
    }
  });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(PairwiseDots, run_pairwise_dots)
GRADWIRE_DISPATCH(PairwiseDotsBackward, run_pairwise_dots_backward)
}  // namespace gradwire::kernels::cpu
#endif
