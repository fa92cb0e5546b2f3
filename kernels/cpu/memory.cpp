#include "kernels/cpu/memory.hpp"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/fail.hpp"

namespace gradwire::kernels::cpu {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// Rounds up to one of eight sizes an octave, so that batches of similar size share blocks.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max(cache_line, std::bit_floor(bytes) / 8);
  return std::max(cache_line, (bytes + step - 1) / step * step);
}

/// Keeps freed blocks, so that a steady step takes no memory from the system and faults in no page.
class BlockCache {
 public:
  void* take(std::size_t size) {
    const std::scoped_lock lock(mutex_);
    void* block = nullptr;
    if (std::vector<void*>& idle = idle_[size]; !idle.empty()) {
      block = idle.back();
      idle.pop_back();
      idle_bytes_ -= size;
    } else {
      // Shapes that never recur must not pile up.
      if (idle_bytes_ > 2 * peak_bytes_ + idle_allowance) release_idle();
      block = from_system(size);
    }
    used_bytes_ += size;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
    return block;
  }

  void give_back(void* block, std::size_t size) {
    const std::scoped_lock lock(mutex_);
    idle_[size].push_back(block);
    idle_bytes_ += size;
    used_bytes_ -= size;
  }

 private:
  static constexpr std::size_t idle_allowance = std::size_t{32} << 20U;

  void* from_system(std::size_t size) {
    const std::size_t alignment = size >= huge_page ? huge_page : cache_line;
    void* block = nullptr;
    if (posix_memalign(&block, alignment, size) != 0) {
      release_idle();
      if (posix_memalign(&block, alignment, size) != 0) {
        fail<Error>("out of memory: {} more bytes were needed, with {} in tensors", size, used_bytes_);
      }
    }
    if (size >= huge_page) madvise(block, size, MADV_HUGEPAGE);
    return block;
  }

  void release_idle() {
    for (auto& [size, blocks] : idle_) {
      for (void* block : blocks) std::free(block);
      blocks.clear();
    }
    idle_bytes_ = 0;
  }

  std::mutex mutex_;
  std::unordered_map<std::size_t, std::vector<void*>> idle_;
  std::size_t idle_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

// Never destroyed: a tensor with static lifetime is freed while the process exits.
BlockCache& cache() {
  static auto* const instance = new BlockCache;
  return *instance;
}

}  // namespace

std::shared_ptr<std::byte> allocate_block(std::size_t bytes) {
  const std::size_t size = size_class(bytes);
  auto* const block = static_cast<std::byte*>(cache().take(size));
  ASAN_POISON_MEMORY_REGION(block, size);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  return {block, [size](std::byte* freed) {
            ASAN_POISON_MEMORY_REGION(freed, size);
            cache().give_back(freed, size);
          }};
}

}  // namespace gradwire::kernels::cpu
