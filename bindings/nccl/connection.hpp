#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <gradwire/error.hpp>

#include "bindings/nccl/devices.hpp"

namespace gradwire::nccl {

/// The fault lies with the peer, or with the way to it.
class RemoteError : public Error {
 public:
  using Error::Error;
};

/// A link as NCCL uses it: in one direction, with requests that it polls. One thread at a time starts and
/// polls requests, and any may register memory.
class Connection {
 public:
  enum class Action { send, receive, fence };
  struct Request {
    /// Null while the request is free.
    Connection* connection = nullptr;
    std::atomic<const Registry::Entry*> memory{nullptr};
    Transfer transfer;
    Action action = Action::send;
  };

  /// `peer` names the other process.
  Connection(NetDevice& device, std::unique_ptr<Link> link, std::string peer)
      : device_(device), peer_(std::move(peer)), link_(std::move(link)) {}

  [[nodiscard]] NetDevice& device() const { return device_; }

  /// Null if all requests are in use.
  Request* start(Action action, std::span<std::byte> bytes, const Registry::Entry* memory);

  /// The message's length once the request has ended, which frees it. Throws if it has failed.
  std::optional<std::size_t> poll(Request& request);

  /// If a request in `memory` is still open, NCCL is aborting and is about to free that. The link then ends
  /// now.
  void let_go_of(const Registry::Entry& memory);

 private:
  Link& link();

  NetDevice& device_;
  std::string peer_;
  /// NCCL needs 32, and flushes beside them.
  std::array<Request, 64> requests_;
  std::unique_ptr<Link> link_;  // last, so that it is drained before the requests go
};

}  // namespace gradwire::nccl
