#pragma once

#include <cstddef>

#include <gradwire/communicator.hpp>

namespace gradwire {

/// Combines `incoming`, which may be pinned memory, into `own`.
struct GpuReduction {
  std::byte* own;
  const std::byte* incoming;
  std::size_t bytes;
  DType dtype;
  ReduceOp op;
  bool incoming_first;
};

/// The CUDA module's entry. It queues the kernel on the current GPU.
extern "C" GRADWIRE_API void gradwire_gpu_reduce(const GpuReduction& reduction, Stream stream);

}  // namespace gradwire
