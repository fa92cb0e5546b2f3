#pragma once

// The pretended GPUs behind the stand-ins for NVIDIA's libraries.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#pragma GCC visibility push(default)
namespace gradwire::stand_in {

// For the stand-ins.

/// The GPU of this thread's current context, or -1.
int current_device();

/// Queues `work` on a stream of the current GPU. It runs as late as CUDA's rules allow, and may touch device
/// memory, which the host cannot. If it returns false it is asked again later, and its stream waits.
cudaError_t enqueue(cudaStream_t stream, std::string name, std::function<bool()> work);

/// Whether all these bytes lie in one live allocation that a kernel of `device` can reach.
bool is_reachable(int device, const void* first, std::size_t bytes);

/// Ends the process, for what real hardware would not report but get wrong.
[[noreturn]] void misuse(const std::string& what);

// For the tests.

/// What the process has asked for so far.
struct Counters {
  std::uint64_t kernels = 0;
  /// Of device and pinned memory.
  std::uint64_t allocations = 0;
  /// Times that a thread blocked on queued work, or polled for it until it was done.
  std::uint64_t waits = 0;
};
Counters counters();

}  // namespace gradwire::stand_in
#pragma GCC visibility pop
