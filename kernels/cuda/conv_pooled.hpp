#pragma once

// Convolutions that end in a ReLU and 2 x 2 pooling.

#include "kernels/cuda/backend.hpp"

namespace gradwire::kernels::cuda {

/// Adds the bias to the bare convolution `sums`, and writes y and the winners.
void pool_sums(const Conv& conv, const float* sums, const Site& site);

/// Writes the gradient of the bare convolution, and dbias.
void unpool_gradient(const ConvBackward& conv, float* dsums, const Site& site);

// For a shape that `suits_direct`. Neither stores the unpooled result or its gradient.

void convolve_directly(const Conv& conv, const Site& site);

/// Writes dweight, which must not be null, and dbias.
void find_parameter_gradients(const ConvBackward& conv, const Site& site);

}  // namespace gradwire::kernels::cuda
