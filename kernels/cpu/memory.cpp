#include "kernels/cpu/memory.hpp"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstdlib>

#include "base/block_cache.hpp"

namespace gradwire::kernels::cpu {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20U;

void* from_system(std::size_t size) {
  void* block = nullptr;
  if (posix_memalign(&block, size >= huge_page ? huge_page : cache_line, size) != 0) return nullptr;
  if (size >= huge_page) madvise(block, size, MADV_HUGEPAGE);
  return block;
}

void to_system(const std::vector<void*>& blocks) {
  for (void* block : blocks) std::free(block);
}

// Never destroyed: a tensor with static lifetime is freed while the process exits.
BlockCache& cache() {
  static auto* const instance = new BlockCache({from_system, to_system, [] { return "on the CPU"; }});
  return *instance;
}

}  // namespace

std::shared_ptr<std::byte> allocate_block(std::size_t bytes) {
  const std::size_t size = BlockCache::size_class(bytes, cache_line);
  auto* const block = static_cast<std::byte*>(cache().take({size}));
  ASAN_POISON_MEMORY_REGION(block, size);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  return {block, [size](std::byte* freed) {
            ASAN_POISON_MEMORY_REGION(freed, size);
            cache().give_back(freed, {size});
          }};
}

}  // namespace gradwire::kernels::cpu
