#pragma once

// A convolution as matrix products with its unfolded input. The batch is not empty, and the shape
// `suits_unfolding`.

#include "kernels/cuda/backend.hpp"

namespace gradwire::kernels::cuda::unfolded {

/// The tail must not pool.
void convolve(const Conv& conv, const Site& site);

// These take `dy` for the gradient of the bare convolution.

void find_input_gradient(const ConvBackward& conv, const Site& site);
void find_filter_gradient(const ConvBackward& conv, const Site& site);

}  // namespace gradwire::kernels::cuda::unfolded
