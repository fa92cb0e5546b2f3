#pragma once

#include <memory>

#include "base/block_cache.hpp"
#include "base/cuda/handovers.hpp"
#include "base/gpu.hpp"

namespace gradwire::cuda {

/// The three kinds of memory that Gpu gives out. It must outlive them.
class Memory {
 public:
  Memory(const Context& context, const GpuInfo& info);

  std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream);
  std::shared_ptr<std::byte> allocate_for_adapters(std::size_t bytes);
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes);

 private:
  /// Uncached blocks pass through the cache too, so that running out is handled in one place.
  [[nodiscard]] BlockCache::Kind uncached(std::size_t size) const { return {size, this}; }
  void give_back(std::byte* block, std::size_t size, Stream home) noexcept;
  void release(std::byte* block, std::size_t size) noexcept;
  void release_soon(std::byte* block, std::size_t size) noexcept;

  const Context& context_;
  Device gpu_;
  bool caches_;
  Handovers handovers_{context_};
  BlockCache device_;
  BlockCache pinned_;
};

}  // namespace gradwire::cuda
