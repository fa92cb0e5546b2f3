#include "transport/verbs/adapter.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "base/fail.hpp"
#include "transport/rdma/locked_memory.hpp"

namespace gradwire::verbs {
namespace {

constexpr std::size_t kept_events = 256;

Event to_event(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
    case IBV_EVENT_GID_CHANGE:
      return {.type = event.event_type, .port = event.element.port_num};
    case IBV_EVENT_DEVICE_FATAL:
      return {.type = event.event_type};
    case IBV_EVENT_CQ_ERR:
      return {.type = event.event_type, .queue = event.element.cq};
    default:
      return {.type = event.event_type, .queue = event.element.qp};
  }
}

}  // namespace

void stop_blocking(int descriptor) {
  if (fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) != 0) {
    fail_with_errno("cannot make an RDMA event channel non-blocking");
  }
}

Adapter::Adapter(ibv_device& device) : context_(ibv_open_device(&device)) {
  if (!context_) fail<Error>("it cannot be opened ({}); check the access to /dev/infiniband", errno_text());
  domain_.reset(ibv_alloc_pd(context()));
  if (!domain_) fail_to("make a protection domain");
  stop_blocking(context_->async_fd);
}

MemoryRegion Adapter::register_memory(std::span<std::byte> bytes, unsigned access) const {
  MemoryRegion region(ibv_reg_mr(domain(), bytes.data(), bytes.size(), access));
  if (!region) fail_to(fmt::format("register {} KiB", (bytes.size() + 1023) / 1024), bytes.size());
  return region;
}

MemoryRegion Adapter::register_dma_buf(const Region& region, unsigned access) const {
  MemoryRegion registered(ibv_reg_dmabuf_mr(domain(), region.file_offset, region.bytes.size(),
                                            reinterpret_cast<std::uintptr_t>(region.bytes.data()),
                                            region.file, static_cast<int>(access)));
  if (!registered)
    fail<Error>("{} cannot register a DMA-BUF of {} bytes: {}", name(), region.bytes.size(), errno_text());
  return registered;
}

// A driver that takes them gets as far as complaining about the descriptor.
bool Adapter::takes_dma_bufs() const {
  const MemoryRegion none(ibv_reg_dmabuf_mr(domain(), 0, 0, 0, -1, 0));
  return errno != EOPNOTSUPP && errno != EPROTONOSUPPORT;
}

void Adapter::fail_to(std::string_view action, std::size_t bytes) const {
  const bool lacks_memory = errno == ENOMEM || errno == EPERM;  // the kernel says EPERM if the limit is zero
  const std::string cause = errno_text();
  const std::string limit = lacks_memory ? rdma::explain_locked_memory(bytes) : "";
  fail<Error>("{} cannot {}: {}", name(), action, limit.empty() ? cause : limit);
}

std::uint64_t Adapter::next_event() {
  const std::scoped_lock lock(mutex_);
  collect_events();
  return event_count_;
}

std::vector<Event> Adapter::events_since(std::uint64_t& cursor, int port) {
  const std::scoped_lock lock(mutex_);
  collect_events();
  const auto unread =
      static_cast<std::ptrdiff_t>(std::min<std::uint64_t>(event_count_ - cursor, events_.size()));
  cursor = event_count_;
  std::vector<Event> news;
  for (auto event = events_.end() - unread; event != events_.end(); ++event) {
    if (event->port != 0 && event->port != port) continue;
    news.push_back(*event);
    event->is_fresh = false;
  }
  return news;
}

void Adapter::collect_events() {
  // Each is acknowledged at once: destroying a queue waits for that.
  for (ibv_async_event event{}; ibv_get_async_event(context(), &event) == 0; ibv_ack_async_event(&event)) {
    if (events_.size() == kept_events) events_.pop_front();
    events_.push_back(to_event(event));
    ++event_count_;
  }
}

}  // namespace gradwire::verbs
