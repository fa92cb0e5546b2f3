#include "bindings/nccl/connection.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace gradwire::nccl {

Memory Connection::register_memory(const Region& region) {
  if (region.device.kind == Device::Kind::cpu) return try_to_register(transport_, region, LogLevel::warning);
  const Capabilities capabilities = transport_.capabilities();
  if (!(region.file >= 0 ? capabilities.takes_dma_bufs : capabilities.takes_device_addresses)) {
    fail("the transport {} cannot take GPU memory {} here", transport_.name(),
         region.file >= 0 ? "as a DMA-BUF" : "by its address");
  }
  return transport_.register_memory(region);
}

Connection::Request* Connection::start(Action action, std::span<std::byte> bytes, const Memory* memory) {
  auto* const request = std::ranges::find(requests_, nullptr, &Request::connection);
  if (request == requests_.end()) return nullptr;
  *request = {this, memory == nullptr ? nullptr : *memory, {.bytes = bytes}, action == &Link::receive};
  request->transfer.registration = request->memory.get();
  (*link_.*action)(request->transfer);
  return request;
}

std::optional<std::size_t> Connection::poll(Request& request) {
  const Transfer& transfer = request.transfer;
  if (transfer.state == Transfer::State::pending) link_->progress();
  if (transfer.state == Transfer::State::pending) return std::nullopt;
  if (transfer.state == Transfer::State::too_long) {
    fail(
        "{} sent {} bytes, but only {} were expected. All ranks must make the same calls with the same "
        "counts",
        peer_, transfer.length, transfer.bytes.size());
  }
  if (transfer.state == Transfer::State::failed) {
    fail<RemoteError>("the {} link to {} broke: {}", transport_.name(), peer_, link_->failure());
  }
  request.connection = nullptr;
  request.memory.reset();
  return request.is_receive ? transfer.length : transfer.bytes.size();
}

}  // namespace gradwire::nccl
