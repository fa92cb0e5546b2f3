#pragma once

// Convolutions that end in a ReLU and 2 x 2 pooling.

#include "kernels/cuda/backend.hpp"

namespace gradwire::kernels::cuda {

/// Adds the bias to the bare convolution `sums`, and writes y and the winners.
void pool_sums(const Conv& conv, const float* sums, const Site& site);

/// Writes the gradient of the bare convolution, and dbias.
void unpool_gradient(const ConvBackward& conv, float* dsums, const Site& site);

/// 3 x 3 filters over a picture's few channels. That is so little arithmetic that a library's time would go
/// into the unpooled result and its gradient, which these two kernels never store.
inline bool suits_direct(const ConvShape& shape) {
  const auto suits = [](const Slide& slide) { return slide.window == 3 && slide.stride == 1; };
  return shape.inputs <= 4 && suits(shape.rows) && suits(shape.columns);
}
void convolve_directly(const Conv& conv, const Site& site);
/// It has no dx.
void convolve_directly(const ConvBackward& conv, const Site& site);

}  // namespace gradwire::kernels::cuda
