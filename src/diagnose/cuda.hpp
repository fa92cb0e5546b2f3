#pragma once

#include <chrono>
#include <functional>

#include <gradwire/device.hpp>

#include "diagnose/report.hpp"

namespace gradwire::diagnose {

/// Computes on a GPU, and throws if that fails or comes out wrong. It belongs to the compute wing.
using GpuCheck = std::function<void(Device)>;

/// Lists the GPUs that CUDA shows this process, and runs `check`, if there is one, on all of them at once. A
/// call of the driver cannot be interrupted, so one that outlasts `patience` is left behind.
Cuda inspect_cuda(const GpuCheck& check, std::chrono::seconds patience = std::chrono::seconds(60));

}  // namespace gradwire::diagnose
