#pragma once

#include <gradwire/binding/fused_ops.hpp>

namespace gradwire {

/// The gradient before a ReLU whose output was `y`, or `dy` itself if there is no `y`.
Tensor before_relu(const Tensor& y, const Tensor& dy);

}  // namespace gradwire
