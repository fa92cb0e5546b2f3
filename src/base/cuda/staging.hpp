#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "base/cuda/event.hpp"
#include "base/cuda/memory.hpp"

namespace gradwire::cuda {

/// Copies between a GPU and pageable memory through pinned blocks. CUDA would do that too, but might wait for
/// the stream while it does, and without a limit.
class Staging {
 public:
  Staging(const Context& context, Memory& memory) : context_(context), memory_(memory) {}

  void upload(void* to, std::span<const std::byte> from, Stream stream);
  void download(std::span<const Gpu::Download> parts, Stream stream);

 private:
  /// A block, and the end of the queued copies that use it.
  struct Load {
    std::shared_ptr<std::byte> block;
    std::size_t bytes = 0;
    std::unique_ptr<Event> copied;
  };

  Load begin(std::size_t bytes);
  /// Keeps it until its copies have run, or waits for them.
  void retire(Load load);
  void finish(Load load);
  bool is_crowded();
  void download_together(std::span<const Gpu::Download> parts, std::size_t bytes, Stream stream);

  const Context& context_;
  Memory& memory_;
  std::mutex mutex_;
  std::list<Load> in_flight_;
  std::size_t bytes_in_flight_ = 0;
  std::vector<std::unique_ptr<Event>> spare_events_;
};

}  // namespace gradwire::cuda
