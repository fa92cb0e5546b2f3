#pragma once

// What follows from a convolution's shape.

#include "kernels/conv_shape.hpp"

namespace gradwire::kernels::cuda {

inline bool is_3x3(const ConvShape& shape) {
  const auto is_3 = [](const Slide& slide) { return slide.window == 3 && slide.stride == 1; };
  return is_3(shape.rows) && is_3(shape.columns);
}

inline bool is_pointwise(const ConvShape& shape) {
  const auto is_1 = [](const Slide& slide) {
    return slide.window == 1 && slide.stride == 1 && slide.padding == 0;
  };
  return is_1(shape.rows) && is_1(shape.columns);
}

/// The floats that one image takes when it is unfolded.
inline Index unfolded_size(const ConvShape& shape) {
  return is_pointwise(shape) ? 0
                             : shape.rows.output() * shape.columns.output() * shape.inputs * taps_of(shape);
}

/// The floats that are unfolded at once. On an H100 an eighth of it is slower, although it fits the cache.
constexpr Index most_unfolded = Index{64} << 20U;

/// Whether products with the unfolded input beat cuDNN, going by an H100. The shape decides, and no trial, so
/// that a run repeats bit for bit.
inline bool suits_unfolding(const ConvShape& shape, bool tf32) {
  if (unfolded_size(shape) > most_unfolded) return false;
  // With TF32 it only pays where it spares the reordering of large filters.
  if (tf32) return taps_of(shape) > 1 && output_pixels(shape) <= 8 * shape.outputs;
  // In float32, cuDNN's deterministic engines leave most of the GPU idle, except for Winograd's and the FFT.
  const bool is_dense = shape.rows.stride == 1 && shape.columns.stride == 1 && taps_of(shape) > 1;
  return !is_dense || shape.inputs < 64 || shape.rows.output() * shape.columns.output() < 512;
}

/// A picture's few channels are so little arithmetic that cuDNN's time would go into the unpooled result.
inline bool suits_direct(const ConvShape& shape) { return is_3x3(shape) && shape.inputs <= 4; }

}  // namespace gradwire::kernels::cuda
