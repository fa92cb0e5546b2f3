#pragma once

// Chains of ops that run as one kernel. Each computes what its name spells out.

#include <gradwire/ops.hpp>

namespace gradwire {

Tensor linear_relu(const Tensor& x, const Tensor& weight, const Tensor& bias);
Tensor conv2d_relu(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options);

/// The pooling is `max_pool2d(·, 2)`.
Tensor conv2d_relu_pool(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options);

/// The gradient before a ReLU whose output was `y`, or `dy` itself if there is no `y`.
Tensor before_relu(const Tensor& y, const Tensor& dy);

}  // namespace gradwire
