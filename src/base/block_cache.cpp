#include "base/block_cache.hpp"

#include <algorithm>
#include <bit>

#include "base/fail.hpp"

namespace gradwire {

std::size_t BlockCache::size_class(std::size_t bytes, std::size_t unit) {
  const std::size_t step = std::max(unit, std::bit_floor(bytes) / 8);
  return std::max(unit, (bytes + step - 1) / step * step);
}

// The source is called without the lock: a GPU's may wait for work that another thread has yet to queue.
void* BlockCache::take(Kind kind) {
  constexpr std::size_t idle_allowance = std::size_t{32} << 20U;
  std::unique_lock lock(mutex_);
  void* block = nullptr;
  if (std::vector<void*>& idle = idle_[kind]; !idle.empty()) {
    block = idle.back();
    idle.pop_back();
    idle_bytes_ -= kind.size;
  } else {
    // Shapes that never recur must not pile up.
    const bool hoards = idle_bytes_ > 2 * peak_bytes_ + idle_allowance;
    const std::size_t used = used_bytes_;
    lock.unlock();
    if (!hoards) block = source_.take(kind.size);
    if (block == nullptr) {
      trim();
      block = source_.take(kind.size);
    }
    if (block == nullptr) {
      fail<OutOfMemory>(
          "out of memory: {} more was needed {}, and gradwire holds {} there. Try a smaller batch "
          "or micro-batch",
          bytes_text(kind.size), source_.describe(), bytes_text(used));
    }
    lock.lock();
  }
  used_bytes_ += kind.size;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return block;
}

void BlockCache::give_back(void* block, Kind kind) {
  const std::scoped_lock lock(mutex_);
  idle_[kind].push_back(block);
  idle_bytes_ += kind.size;
  used_bytes_ -= kind.size;
}

void BlockCache::forget(Kind kind) {
  const std::scoped_lock lock(mutex_);
  used_bytes_ -= kind.size;
}

void BlockCache::trim() {
  std::vector<void*> blocks;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [kind, idle] : std::exchange(idle_, {}))
      blocks.insert(blocks.end(), idle.begin(), idle.end());
    idle_bytes_ = 0;
  }
  if (!blocks.empty()) source_.release(blocks);
}

std::string bytes_text(std::size_t bytes) {
  constexpr double mebibyte = 1 << 20;
  const double mebibytes = static_cast<double>(bytes) / mebibyte;
  if (mebibytes >= 1024) return fmt::format("{:.2f} GiB", mebibytes / 1024);
  return mebibytes >= 1 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{} bytes", bytes);
}

}  // namespace gradwire
