#include "bindings/nccl/connection.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace gradwire::nccl {

Connection::Request* Connection::start(Action action, std::span<std::byte> bytes,
                                       const Registry::Entry* memory) {
  auto* const request = std::ranges::find(requests_, nullptr, &Request::connection);
  if (request == requests_.end()) return nullptr;
  *request = {this,
              memory == nullptr ? nullptr : memory->registration,
              {.bytes = bytes, .may_be_on_device = true},
              action == &Link::receive};
  request->transfer.registration = request->registration.get();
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
    fail<RemoteError>("the {} link to {} broke: {}", device_.transport_name(), peer_, link_->failure());
  }
  request.connection = nullptr;
  request.registration.reset();
  return request.is_receive ? transfer.length : transfer.bytes.size();
}

}  // namespace gradwire::nccl
