#pragma once

// For programs that use CUDA themselves. Unlike the other headers, it needs CUDA's.

#include <cuda_runtime_api.h>

#include <gradwire/device.hpp>
#include <gradwire/error.hpp>

namespace gradwire {

/// The stream on which to launch a kernel that works on tensors of the current device.
inline cudaStream_t cuda_stream() { return static_cast<cudaStream_t>(current_stream().handle); }

/// The GPU whose memory `pointer` lies in, or the CPU.
inline Device device_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  if (const cudaError_t status = cudaPointerGetAttributes(&attributes, pointer); status != cudaSuccess) {
    cudaGetLastError();  // or the program's next check would find it
    throw Error(std::string("device_of: ") + cudaGetErrorString(status));
  }
  const bool on_gpu = attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  return on_gpu ? Device::cuda(attributes.device) : Device::cpu();
}

}  // namespace gradwire
