#include "ps/docks.hpp"

#include "base/log.hpp"

namespace gradwire::ps {
namespace {

constexpr std::size_t dock_count = 16;

}  // namespace

void Docks::Dock::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  docks_.gpu_.copy(to, from, bytes, docks_.stream());
  copied_->record(docks_.stream());
  is_busy_ = true;
}

void Docks::Return::operator()(Dock* dock) const noexcept {
  try {
    dock->wait();
  } catch (const std::exception& error) {
    write_log(LogLevel::warning, error.what());
  }
  dock->docks_.vacant_.push_back(dock);
}

Docks::Docks(Gpu& gpu)
    : gpu_(gpu),
      stream_(gpu.make_stream(Gpu::Priority::urgent)),
      pinned_(gpu.allocate_pinned(dock_count * piece_bytes)) {
  for (std::size_t index = 0; index < dock_count; ++index) {
    docks_.push_back(std::make_unique<Dock>(*this, pinned_.get() + index * piece_bytes));
    vacant_.push_back(docks_.back().get());
  }
}

Docks::Lease Docks::take() {
  if (vacant_.empty()) return nullptr;
  Lease dock(vacant_.back());
  vacant_.pop_back();
  return dock;
}

const Registration* Docks::registration(const Connection& connection) {
  return registrations_.of({pinned_.get(), dock_count * piece_bytes}, connection);
}

}  // namespace gradwire::ps
