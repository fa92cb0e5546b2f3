#pragma once

// Moving tensors between devices.

#include <span>
#include <vector>

#include <gradwire/tensor.hpp>

namespace gradwire {

/// Writes `from` over `to`, which has its shape, dtype and layout but may lie on any device.
void overwrite(const Tensor& to, const Tensor& from);

/// The tensors on the CPU, without their history. Those of one GPU share one wait.
std::vector<Tensor> to_host(std::span<const Tensor> tensors);

}  // namespace gradwire
