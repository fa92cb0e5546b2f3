#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/transport.hpp>
#include "base/owned.hpp"

namespace gradwire::verbs {

using MemoryRegion = Owned<ibv_mr, ibv_dereg_mr>;

/// Something that an adapter reports outside of any completion.
struct Event {
  ibv_event_type type;
  /// 0 unless it is about a port.
  int port = 0;
  /// The queue that it is about, if any. It may be gone, so this is only for comparing.
  const void* queue = nullptr;
  /// No earlier reader had it among its news.
  bool is_fresh = true;
};

/// An open adapter and its one protection domain, in which a registration holds for every link. Safe from any
/// thread.
class Adapter {
 public:
  /// Throws Error.
  explicit Adapter(ibv_device& device);

  [[nodiscard]] std::string name() const { return context_->device->name; }
  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }

  /// `access` is a set of ibv_access_flags. Throws Error.
  [[nodiscard]] MemoryRegion register_memory(std::span<std::byte> bytes, unsigned access) const;

  [[nodiscard]] MemoryRegion register_dma_buf(const Region& region, unsigned access) const;
  [[nodiscard]] bool takes_dma_bufs() const;

  /// Throws an Error with what errno says, and with the locked-memory limit if `bytes` may have exceeded it.
  /// Queues are locked too, and take about the default.
  [[noreturn]] void fail_to(std::string_view action, std::size_t bytes = std::size_t{64} << 10) const;

  /// The number that the next event will have.
  std::uint64_t next_event();

  /// The events from number `cursor` on that concern `port`, a queue or the whole adapter. Advances `cursor`.
  /// The kernel hands an event to one reader only, and so the adapter keeps the last few for all its links.
  std::vector<Event> events_since(std::uint64_t& cursor, int port);

 private:
  void collect_events();

  Owned<ibv_context, ibv_close_device> context_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  std::mutex mutex_;
  std::deque<Event> events_;
  std::uint64_t event_count_ = 0;
};

/// Makes reading a descriptor that a library has opened return at once.
void stop_blocking(int descriptor);

}  // namespace gradwire::verbs
