#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <gradwire/error.hpp>

#include "transport/transport.hpp"

namespace gradwire::nccl {

/// The fault lies with the peer, or with the way to it.
class RemoteError : public Error {
 public:
  using Error::Error;
};

/// Registered memory; null if it is moved by copying. Requests share it, since NCCL deregisters before it
/// closes when it aborts.
using Memory = std::shared_ptr<const Registration>;

/// A link as NCCL uses it: in one direction, with requests that it polls. One thread at a time starts and
/// polls requests, and any may register memory.
class Connection {
 public:
  struct Request {
    /// Null while the request is free.
    Connection* connection = nullptr;
    Memory memory;
    Transfer transfer;
    bool is_receive = false;
  };
  using Action = void (Link::*)(Transfer&);

  /// `transport` must outlive it. `peer` names the other process.
  Connection(Transport& transport, std::unique_ptr<Link> link, std::string peer)
      : transport_(transport), peer_(std::move(peer)), link_(std::move(link)) {}

  /// Throws Error only for device memory: that of the host can still be copied.
  Memory register_memory(const Region& region);

  /// Null if all requests are in use.
  Request* start(Action action, std::span<std::byte> bytes, const Memory* memory);

  /// The message's length once the request has ended, which frees it. Throws if it has failed.
  std::optional<std::size_t> poll(Request& request);

 private:
  Transport& transport_;
  std::string peer_;
  /// NCCL needs 32, and flushes beside them.
  std::array<Request, 64> requests_;
  std::unique_ptr<Link> link_;  // last, so that it is drained before the requests go
};

}  // namespace gradwire::nccl
