#pragma once

#include "collective/combine.hpp"

namespace gradwire {

/// An operand may be pinned memory.
struct GpuReduction {
  Merge merge;
  DType dtype;
  ReduceOp op;
};

/// The CUDA module's entry. It queues the kernel on the current GPU.
extern "C" GRADWIRE_API void gradwire_gpu_reduce(const GpuReduction& reduction, Stream stream);

}  // namespace gradwire
