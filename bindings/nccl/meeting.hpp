#pragma once

// How two ranks get a connection. The receiver listens, and NCCL takes its invitation to the sender. The
// sender dials and proves the invitation's ticket, and each tells the other its name.

#include <array>
#include <cstdint>
#include <list>
#include <memory>

#include "bindings/nccl/abi.hpp"
#include "bindings/nccl/connection.hpp"
#include "transport/message_channel.hpp"

namespace gradwire::nccl {

class Caller;

/// What lies in NCCL's handle.
struct Invitation {
  /// The sender's own, between its calls. Null as it travels.
  Caller* caller = nullptr;
  Ticket ticket{};
  /// The start of its name.
  std::array<char, 8> transport{};
  std::array<char, 92> handle{};
};
static_assert(sizeof(Invitation) == handle_bytes);

class Host {
 public:
  explicit Host(NetDevice& device);

  [[nodiscard]] const Invitation& invitation() const { return invitation_; }

  /// Null until the invited rank is there.
  std::unique_ptr<Connection> poll();

 private:
  struct Guest {
    Guest(std::unique_ptr<Link> link, Protocol protocol) : channel(std::move(link), protocol) {}

    MessageChannel channel;
    std::optional<std::string> name;
  };

  NetDevice& device_;
  std::unique_ptr<Listener> listener_;
  Invitation invitation_;
  std::list<Guest> guests_;
};

class Caller {
 public:
  /// Throws Error.
  Caller(NetDevice& device, const Invitation& invitation);

  /// Null until the host has answered. Throws RemoteError if it never will.
  std::unique_ptr<Connection> poll();

 private:
  NetDevice& device_;
  Handle handle_;
  MessageChannel channel_;
  std::optional<std::string> name_;
};

}  // namespace gradwire::nccl
