#include "bindings/nccl/connection.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace gradwire::nccl {

Connection::Request* Connection::start(Action action, std::span<std::byte> bytes,
                                       const Registry::Entry* memory) {
  auto* const request = std::ranges::find(requests_, nullptr, &Request::connection);
  if (request == requests_.end()) return nullptr;
  request->transfer = {.bytes = bytes,
                       .registration = memory == nullptr ? nullptr : memory->registration.get(),
                       .may_be_on_device = true};
  switch (action) {
    case Action::send:
      link().send(request->transfer);
      break;
    case Action::receive:
      link().receive(request->transfer);
      break;
    case Action::fence:
      link().fence(request->transfer);
      break;
  }
  request->connection = this;
  request->memory = memory;
  request->action = action;
  return request;
}

std::optional<std::size_t> Connection::poll(Request& request) {
  const Transfer& transfer = request.transfer;
  if (transfer.state == Transfer::State::pending) link().progress();
  if (transfer.state == Transfer::State::pending) return std::nullopt;
  if (transfer.state == Transfer::State::too_long) {
    fail(
        "{} sent {} bytes, but only {} were expected. All ranks must make the same calls with the same "
        "counts",
        peer_, transfer.length, transfer.bytes.size());
  }
  if (transfer.state == Transfer::State::failed) {
    fail<RemoteError>("the {} link to {} broke: {}", device_.transport().name(), peer_, link().failure());
  }
  request.connection = nullptr;
  request.memory = nullptr;
  return request.action == Action::receive ? transfer.length : transfer.bytes.size();
}

void Connection::let_go_of(const Registry::Entry& memory) {
  if (std::ranges::any_of(requests_, [&](const Request& request) { return request.memory == &memory; }))
    link_.reset();
}

Link& Connection::link() {
  if (!link_) fail("NCCL has deregistered memory that a message to or from {} was still using", peer_);
  return *link_;
}

}  // namespace gradwire::nccl
