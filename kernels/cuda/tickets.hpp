#pragma once

#include <memory>
#include <mutex>

#include "base/gpu.hpp"
#include "kernels/cuda/recent.hpp"

namespace gradwire::kernels::cuda {

/// Counters by which a kernel's blocks learn which of them is the last. Kernels leave them at zero, so no
/// launch has to clear them, and each stream has its own, so no two kernels use them at once.
class Tickets {
 public:
  static constexpr int count = 256;

  std::shared_ptr<unsigned> of(Gpu& gpu, Stream stream) {
    const std::scoped_lock lock(mutex_);
    return by_stream_.find_or(stream.handle, [&] {
      const std::shared_ptr<std::byte> memory = gpu.allocate(count * sizeof(unsigned), stream);
      gpu.clear(memory.get(), count * sizeof(unsigned), stream);
      return std::reinterpret_pointer_cast<unsigned>(memory);
    });
  }

 private:
  std::mutex mutex_;
  Recent<void*, std::shared_ptr<unsigned>, 256> by_stream_;
};

}  // namespace gradwire::kernels::cuda
