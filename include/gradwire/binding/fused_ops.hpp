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

/// x [..., in] times weight [in, out], plus bias [out].
GRADWIRE_API Tensor matmul_add(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// The `residual`, if there is one, is added before the ReLU.
GRADWIRE_API Tensor batch_norm_relu(const Tensor& x, const RunningStatistics& running, const Tensor& weight,
                                    const Tensor& bias, const BatchNormOptions& options,
                                    const Tensor& residual = {});

}  // namespace gradwire
