#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "cluster/fault.hpp"
#include "cluster/wire.pb.h"
#include "transport/transport.hpp"

namespace gradwire {

inline constexpr std::size_t max_control_bytes = std::size_t{64} << 10;

/// Control messages over a link of any transport. Like the link, it is polled and never blocks.
class Channel {
 public:
  explicit Channel(std::unique_ptr<Link> link);

  void send(const wire::Message& message);
  void send(const Fault& fault);

  /// Moves sends on, and returns whether none is left.
  bool flush();

  /// The next message. Call it until it returns nothing before sleeping on watch().
  std::optional<wire::Message> receive();

  /// Why nothing more will arrive; empty while something may.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  void watch(WaitSet& reasons) { link_->watch(reasons); }

  /// Gives the link up for payloads: after flush() is true, and before receive() has asked for a message that
  /// will not come.
  std::unique_ptr<Link> release() { return std::move(link_); }

 private:
  struct Outgoing {
    std::string bytes;
    Transfer transfer;
  };

  std::optional<wire::Message> parse();

  std::deque<Outgoing> outgoing_;
  std::unique_ptr<std::array<std::byte, max_control_bytes>> inbox_;
  Transfer incoming_;
  std::string failure_;
  std::unique_ptr<Link> link_;  // last, so that it is drained before its buffers go
};

Fault to_fault(const wire::Fault& fault);

}  // namespace gradwire
