#pragma once

// The pretended GPUs behind the stand-ins for NVIDIA's libraries. These variables shape them:
//
//   GW_TEST_GPUS               how many there are (2), before CUDA_VISIBLE_DEVICES
//   GW_TEST_GPU_MEMORY         MiB of each (4096)
//   GW_TEST_GPU_CAPABILITY     their compute capability, without its point (90)
//   GW_TEST_GPU_SEED           picks among the legal orders of work, blocks and warps (0)
//   GW_TEST_GPU_DMA_BUF        0 for a driver without DMA-BUF
//   GW_TEST_GPU_ORDERS_WRITES  0 for a GPU that needs a flush after an adapter's writes

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#pragma GCC visibility push(default)
namespace gradwire::stand_in {

// For the stand-ins.

/// The GPU of this thread's current context, or -1.
int current_device();

/// Whether the GPUs have instructions for bfloat16.
bool has_bfloat16();

/// Queues `work` on a stream of the current GPU. It runs as late as CUDA's rules allow, and may touch device
/// memory, which the host cannot. If it returns false it is asked again later, and its stream waits;
/// meanwhile other streams advance to work that has "nccl" in its name. It may run on any thread, beside
/// the work of other streams.
cudaError_t enqueue(cudaStream_t stream, std::string name, std::function<bool()> work);

/// Whether all these bytes lie in one live allocation that a kernel of `device` can reach. The next work that
/// this thread queues is taken to use that allocation, which helps to find the worst order for it.
bool is_reachable(int device, const void* first, std::size_t bytes);

/// The same memory as an adapter sees it, open to the host at all times. Null if it is not device memory.
std::byte* alias_of(const void* device_address);

/// The device memory behind a descriptor from cuMemGetHandleForAddressRange. Empty for any other.
std::span<std::byte> range_of_dma_buf(int descriptor);

/// Ends the process, for what real hardware would not report but get wrong.
[[noreturn]] void misuse(const std::string& what);

// For the tests.

/// What the process has asked for so far.
struct Counters {
  std::uint64_t kernels = 0;
  /// Of device and pinned memory.
  std::uint64_t allocations = 0;
  /// Times that a thread blocked on queued work, or polled for it again without having queued anything since.
  std::uint64_t waits = 0;
  /// Those of them that were the calling thread's.
  std::uint64_t own_waits = 0;
  /// Between a GPU and memory that is not pinned. Each is also a wait.
  std::uint64_t pageable_copies = 0;
};
Counters counters();

/// From now on the GPU runs nothing and answers cudaErrorIllegalAddress, as after a kernel's fault.
void fail_gpu(int device);

/// While it lives, nothing that is queued on the stream after it runs.
class Stall {
 public:
  Stall(int device, cudaStream_t stream);
  ~Stall() { *is_over_ = true; }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;

 private:
  std::shared_ptr<std::atomic<bool>> is_over_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace gradwire::stand_in
#pragma GCC visibility pop
