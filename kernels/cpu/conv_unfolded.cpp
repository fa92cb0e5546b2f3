// A convolution as one matrix product: each output pixel's patch of the input becomes a row, in the order of
// a filter's own elements. That copies the input once for each tap, but leaves the filters as they are.

#include <algorithm>
#include <type_traits>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/conv.hpp"
#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/parallel.hpp"

namespace gradwire::kernels::cpu {
namespace {

struct Unfolding {
  explicit Unfolding(const ConvShape& convolution)
      : shape(convolution), taps(taps_of(shape)), pixels(output_pixels(shape)), patch(shape.inputs * taps) {}

  /// Calls `visit(in_patches, in_image)` with the offsets of the first channel of each tap that is not in the
  /// padding. A thread has whole images.
  template <class Visit>
  void for_each_tap(const Visit& visit) const {
    const Index image_pixels = pixels / shape.batch;
    parallel_for(shape.batch, image_pixels * patch, [&](Index begin, Index end) {
      for (Index pixel = begin * image_pixels; pixel < end * image_pixels; ++pixel) {
        const Index top =
            pixel % image_pixels / shape.columns.output() * shape.rows.stride - shape.rows.padding;
        const Index left = pixel % shape.columns.output() * shape.columns.stride - shape.columns.padding;
        for (Index tap = 0; tap < taps; ++tap) {
          const Index row = top + tap / shape.columns.window;
          const Index column = left + tap % shape.columns.window;
          if (row < 0 || row >= shape.rows.input || column < 0 || column >= shape.columns.input) continue;
          visit(pixel * patch + tap,
                ((pixel / image_pixels * shape.rows.input + row) * shape.columns.input + column) *
                    shape.inputs);
        }
      }
    });
  }

  template <class T>
  [[nodiscard]] ScratchOf<T> patches_of(const T* x) const {
    const ScratchOf<T> patches(pixels * patch);
    std::fill_n(patches.data(), pixels * patch, T{});
    for_each_tap(
        [x, to = patches.data(), channels = shape.inputs, step = taps](Index in_patches, Index in_image) {
#pragma GCC unroll 8
          for (Index i = 0; i < channels; ++i) to[in_patches + i * step] = x[in_image + i];
        });
    return patches;
  }

  void fold(const float* dpatches, float* dx) const {
    std::fill_n(dx, shape.batch * shape.rows.input * shape.columns.input * shape.inputs, 0.0F);
    for_each_tap([dpatches, dx, channels = shape.inputs, step = taps](Index in_patches, Index in_image) {
#pragma GCC unroll 8
      for (Index i = 0; i < channels; ++i) dx[in_image + i] += dpatches[in_patches + i * step];
    });
  }

  /// Calls `use` with the filters as a matrix [outputs, patch] of T.
  template <class T, class Use>
  void with_filters(const float* weight, const Use& use) const {
    if constexpr (std::is_same_v<T, float>) {
      use(Matrix{weight, patch, 1});
    } else {
      const ScratchOf<T> rounded(shape.outputs * patch);
      run(RoundToBf16{shape.outputs * patch, weight, rounded.data()});
      use(MatrixOf<T>{rounded.data(), patch, 1});
    }
  }

  ConvShape shape;
  Index taps;
  Index pixels;
  Index patch;
};

template <class T, class Kernel>
void forward(const Kernel& conv, bool relu) {
  const Unfolding as(conv.shape);
  const ScratchOf<T> patches = as.patches_of(conv.x);
  as.with_filters<T>(conv.weight, [&](const MatrixOf<T>& filters) {
    run(MatMulOf<T>{as.pixels,
                    conv.shape.outputs,
                    as.patch,
                    {patches.data(), as.patch, 1},
                    filters.transposed(),
                    conv.y,
                    false,
                    conv.bias,
                    relu});
  });
}

template <class T, class Kernel>
void backward(const Kernel& conv) {
  const Unfolding as(conv.shape);
  const Index outputs = conv.shape.outputs;
  const MatrixOf<T> dy{conv.dy, outputs, 1};
  if (conv.dx != nullptr) {
    const Scratch dpatches(as.pixels * as.patch);
    as.with_filters<T>(conv.weight, [&](const MatrixOf<T>& filters) {
      run(MatMulOf<T>{as.pixels, as.patch, outputs, dy, filters, dpatches.data()});
    });
    as.fold(dpatches.data(), conv.dx);
  }
  if (conv.dweight != nullptr) {
    const ScratchOf<T> patches = as.patches_of(conv.x);
    run(MatMulOf<T>{
        outputs, as.patch, as.pixels, dy.transposed(), {patches.data(), as.patch, 1}, conv.dweight});
  }
}

}  // namespace

void convolve_unfolded(const Conv& conv) { forward<float>(conv, conv.tail == ConvTail::relu); }
void convolve_unfolded(const ConvBf16& conv) { forward<BFloat16>(conv, conv.relu); }

void convolve_unfolded(const ConvBackward& conv) {
  backward<float>(conv);
  sum_bias_gradient(conv);
}

void convolve_unfolded(const ConvBf16Backward& conv) { backward<BFloat16>(conv); }

}  // namespace gradwire::kernels::cpu
