#include "base/cuda/memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/cuda/event.hpp"
#include "base/errand.hpp"
#include "base/log.hpp"
#include "base/placement.hpp"
#include "base/settings.hpp"

namespace gradwire::cuda {
namespace {

constexpr std::size_t block_unit = 512;

void* unless_out_of_memory(cudaError_t status, void* block) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate memory");
  return block;
}

void free_on_device(const Context& context, const std::vector<void*>& blocks) {
  context.release([&] {
    cudaDeviceSynchronize();  // queued work may still use them, and cudaFree does not promise to wait
    for (void* block : blocks) cudaFree(block);
  });
}

/// Freeing waits for all work on the GPU, and CUDA gives that wait no limit.
void await_freeing(std::function<void()> freeing) {
  if (!Errand("gradwire-free", std::move(freeing)).ends_by(Clock::now() + gpu_patience())) give_up_on_gpu();
}

BlockCache::Source device_source(const Context& context, const GpuInfo& info) {
  const auto take = [&context](std::size_t size) {
    const Context::Entered entered(context);
    void* block = nullptr;
    const cudaError_t status = cudaMalloc(&block, size);
    return unless_out_of_memory(status, block);
  };
  const auto release = [&context](const std::vector<void*>& blocks) {
    await_freeing([&context, blocks] { free_on_device(context, blocks); });
  };
  const auto describe = [&context, &info] {
    const Context::Entered entered(context);
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure the free memory");
    return fmt::format("on {} ({}), which has {} free of {}", to_string(info.device), info.name,
                       bytes_text(free), bytes_text(total));
  };
  return {take, release, describe};
}

BlockCache::Source pinned_source(const Context& context) {
  const auto take = [&context](std::size_t size) {
    const Context::Entered entered(context);
    void* block = nullptr;
    const cudaError_t status = cudaHostAlloc(&block, size, cudaHostAllocPortable | cudaHostAllocMapped);
    return unless_out_of_memory(status, block);
  };
  const auto release = [&context](const std::vector<void*>& blocks) {
    await_freeing(
        [&context, blocks] { context.release([&] { std::ranges::for_each(blocks, cudaFreeHost); }); });
  };
  return {take, release, [] { return "in pinned host memory"; }};
}

}  // namespace

Memory::Memory(const Context& context, const GpuInfo& info)
    : context_(context),
      gpu_(info.device),
      caches_(read_switch(Setting::gpu_cache)),
      device_(device_source(context, info)),
      pinned_(pinned_source(context)) {}

std::shared_ptr<std::byte> Memory::allocate(std::size_t bytes, Stream stream) {
  if (!caches_) {
    const std::size_t size = std::max<std::size_t>(bytes, 1);
    return {static_cast<std::byte*>(device_.take(uncached(size))),
            [this, size](std::byte* block) { release(block, size); }};
  }
  const std::size_t size = BlockCache::size_class(bytes, block_unit);
  std::shared_ptr<std::byte> memory(
      static_cast<std::byte*>(device_.take({size, stream.handle})),
      [this, size, stream](std::byte* block) { give_back(block, size, stream); });
  handovers_.honour(stream);
  return memory;
}

void Memory::give_back(std::byte* block, std::size_t size, Stream home) noexcept {
  if (context_.is_inherited()) return;
  try {
    if (const Stream here = stream_of(gpu_); here != home) handovers_.note(here, home);
    device_.give_back(block, {size, home.handle});
  } catch (const std::exception&) {
    // The GPU has failed, or the process is exiting. The block is never used again.
  }
}

std::shared_ptr<std::byte> Memory::allocate_pinned(std::size_t bytes) {
  const BlockCache::Kind kind{BlockCache::size_class(bytes, block_unit)};
  return {static_cast<std::byte*>(pinned_.take(kind)),
          [this, kind](std::byte* block) { pinned_.give_back(block, kind); }};
}

void Memory::release(std::byte* block, std::size_t size) noexcept {
  free_on_device(context_, {block});
  device_.forget(uncached(size));
}

// The work of a job that has timed out may never end, and its teardown must.
void Memory::release_soon(std::byte* block, std::size_t size) noexcept {
  constexpr std::chrono::seconds patience{5};
  if (context_.is_inherited()) return;
  try {
    Errand freeing("gradwire-free", [this, block, size] { release(block, size); });
    if (freeing.ends_by(Clock::now() + patience)) return;
    log(LogLevel::info, "{} will be freed when the GPU has finished its work", bytes_text(size));
  } catch (const std::exception& error) {
    log(LogLevel::warning, "{} of a GPU's memory cannot be freed: {}", bytes_text(size), error.what());
  }
}

std::shared_ptr<std::byte> Memory::allocate_for_adapters(std::size_t bytes) {
  const std::size_t size =
      ((std::max<std::size_t>(bytes, 1) - 1) / Gpu::adapter_page + 1) * Gpu::adapter_page;
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(device_.take(uncached(size))),
                                    [this, size](std::byte* block) { release_soon(block, size); });
  const Context::Entered entered(context_);
  check(cudaMemsetAsync(memory.get(), 0, size, nullptr), "clear memory");
  Event cleared(context_);
  cleared.record({});
  cleared.wait();
  // Without it, a blocking copy of the host program's may return before an adapter would see the bytes.
  const unsigned on = 1;
  check(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                              reinterpret_cast<CUdeviceptr>(memory.get())),
        "prepare memory for adapters");
  return memory;
}

}  // namespace gradwire::cuda
