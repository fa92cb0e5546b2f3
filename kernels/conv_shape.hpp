#pragma once

#include "kernels/kernels.hpp"

namespace gradwire::kernels {

inline Index taps_of(const ConvShape& shape) { return shape.rows.window * shape.columns.window; }
inline Index weights_of(const ConvShape& shape) { return shape.outputs * shape.inputs * taps_of(shape); }
inline Index output_pixels(const ConvShape& shape) {
  return shape.batch * shape.rows.output() * shape.columns.output();
}

}  // namespace gradwire::kernels
