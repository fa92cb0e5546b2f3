#pragma once

// What follows from a convolution's shape.

#include "kernels/conv_shape.hpp"

namespace gradwire::kernels::cuda {

inline bool is_3x3(const ConvShape& shape) {
  const auto is_3 = [](const Slide& slide) { return slide.window == 3 && slide.stride == 1; };
  return is_3(shape.rows) && is_3(shape.columns);
}

/// A picture's few channels are so little arithmetic that cuDNN's time would go into the unpooled result.
inline bool suits_direct(const ConvShape& shape) { return is_3x3(shape) && shape.inputs <= 4; }

}  // namespace gradwire::kernels::cuda
