#pragma once

// Chains of ops that run as one kernel, for a `Sequential` in another language. Each computes what its name
// spells out.

#include <gradwire/export.hpp>
#include <gradwire/ops.hpp>

namespace gradwire {

GRADWIRE_API Tensor linear_relu(const Tensor& x, const Tensor& weight, const Tensor& bias);
GRADWIRE_API Tensor conv2d_relu(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                const ConvOptions& options);

/// The pooling is `max_pool2d(·, 2)`.
GRADWIRE_API Tensor conv2d_relu_pool(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                     const ConvOptions& options);

}  // namespace gradwire
