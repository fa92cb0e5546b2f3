#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <gradwire/export.hpp>

#include <gradwire/transport.hpp>

namespace gradwire {

inline constexpr std::size_t max_control_bytes = std::size_t{64} << 10;

/// Random letters. As a protocol's name, they keep out whoever was not told them.
using Ticket = std::array<char, 20>;
GRADWIRE_API Ticket make_ticket();

/// The envelope of every control message. Both ends must have the same.
struct Protocol {
  Ticket name;
  std::uint32_t version;
};

/// Control messages over a link of any transport, with buffers of its own. Like the link, it is polled and
/// never blocks.
class GRADWIRE_API MessageChannel {
 public:
  MessageChannel(std::unique_ptr<Link> link, Protocol protocol);
  MessageChannel(const MessageChannel&) = delete;
  MessageChannel& operator=(const MessageChannel&) = delete;

  void send_bytes(std::string message);

  /// Moves sends on, and returns whether none is left.
  bool flush();

  /// The next message, valid until the next call. Call it until it returns nothing before sleeping on
  /// watch().
  std::optional<std::string_view> receive_bytes();

  /// The same, as a protobuf message.
  template <class Message>
  std::optional<Message> receive_as() {
    const std::optional<std::string_view> bytes = receive_bytes();
    if (!bytes) return std::nullopt;
    if (Message message; message.ParseFromArray(bytes->data(), static_cast<int>(bytes->size())))
      return message;
    failure_ = "a control message is damaged";
    return std::nullopt;
  }

  /// Why nothing more will arrive; empty while something may.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  void watch(WaitSet& reasons) { link_->watch(reasons); }

  /// Gives the link up for payloads: after flush() is true, and before a receive has asked for a message that
  /// will not come.
  std::unique_ptr<Link> release() { return std::move(link_); }

 private:
  struct Outgoing {
    std::string bytes;
    Transfer transfer;
  };

  [[nodiscard]] std::string objection_to_incoming() const;

  Protocol protocol_;
  std::deque<Outgoing> outgoing_;
  std::unique_ptr<std::array<char, max_control_bytes>> inbox_;
  Transfer incoming_;
  std::string failure_;
  std::unique_ptr<Link> link_;  // last, so that it is drained before its buffers go
};

}  // namespace gradwire
