#include "base/cuda/memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/cuda/event.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/thread.hpp"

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

BlockCache::Source device_source(const Context& context, const GpuInfo& info) {
  const auto take = [&context](std::size_t size) {
    const Context::Entered entered(context);
    void* block = nullptr;
    const cudaError_t status = cudaMalloc(&block, size);
    return unless_out_of_memory(status, block);
  };
  const auto release = [&context](const std::vector<void*>& blocks) {
    context.release([&] {
      cudaDeviceSynchronize();  // queued work may still use them, and cudaFree does not promise to wait
      for (void* block : blocks) cudaFree(block);
    });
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
    context.release([&] { std::ranges::for_each(blocks, cudaFreeHost); });
  };
  return {take, release, [] { return "in pinned host memory"; }};
}

std::shared_ptr<std::byte> borrow_from(BlockCache& cache, BlockCache::Kind kind) {
  return {static_cast<std::byte*>(cache.take(kind)),
          [&cache, kind](std::byte* block) { cache.give_back(block, kind); }};
}

}  // namespace

Memory::Memory(const Context& context, const GpuInfo& info)
    : context_(context),
      caches_(read_switch(Setting::gpu_cache)),
      device_(device_source(context, info)),
      pinned_(pinned_source(context)) {}

std::shared_ptr<std::byte> Memory::allocate(std::size_t bytes, Stream stream) {
  if (caches_) return borrow_from(device_, {BlockCache::size_class(bytes, block_unit), stream.handle});
  const BlockCache::Kind kind = uncached(std::max<std::size_t>(bytes, 1));
  return {static_cast<std::byte*>(device_.take(kind)),
          [this, kind](std::byte* block) { device_.release(block, kind); }};
}

std::shared_ptr<std::byte> Memory::allocate_pinned(std::size_t bytes) {
  return borrow_from(pinned_, {BlockCache::size_class(bytes, block_unit)});
}

// Freeing waits for all work on the GPU. That of a job which has timed out may never end.
void Memory::release_soon(std::byte* block, BlockCache::Kind kind) noexcept {
  constexpr std::chrono::seconds patience{5};
  if (context_.is_inherited()) return;
  try {
    if (finish_within(patience, "gradwire-free", [this, block, kind] { device_.release(block, kind); }))
      return;
    log(LogLevel::info, "{} will be freed when the GPU has finished its work", bytes_text(kind.size));
  } catch (const std::exception& error) {
    log(LogLevel::warning, "{} of a GPU's memory cannot be freed: {}", bytes_text(kind.size), error.what());
  }
}

std::shared_ptr<std::byte> Memory::allocate_for_adapters(std::size_t bytes) {
  const std::size_t size =
      ((std::max<std::size_t>(bytes, 1) - 1) / Gpu::adapter_page + 1) * Gpu::adapter_page;
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(device_.take(uncached(size))),
                                    [this, size](std::byte* block) { release_soon(block, uncached(size)); });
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
