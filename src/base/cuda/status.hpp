#pragma once

#include <cuda_runtime_api.h>

#include <gradwire/device.hpp>

namespace gradwire::cuda {

[[noreturn]] void fail_with(cudaError_t status, const char* action);

/// Throws an Error that says "CUDA cannot `action`" and why.
inline void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) fail_with(status, action);
}

inline cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream.handle); }

}  // namespace gradwire::cuda
