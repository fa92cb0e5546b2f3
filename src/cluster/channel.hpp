#pragma once

#include <memory>
#include <optional>

#include "cluster/fault.hpp"
#include "cluster/wire.pb.h"
#include "transport/message_channel.hpp"

namespace gradwire {

/// Longer explanations are cut off.
inline constexpr std::size_t max_fault_bytes = 4096;

wire::Message to_message(const Fault& fault);
Fault to_fault(const wire::Fault& fault);

/// The messages of wire.proto, over a link of any transport.
class Channel : public MessageChannel {
 public:
  explicit Channel(std::unique_ptr<Link> link);

  void send(const wire::Message& message) { send_bytes(message.SerializeAsString()); }
  void send(const Fault& fault) { send(to_message(fault)); }
  std::optional<wire::Message> receive() { return receive_as<wire::Message>(); }
};

}  // namespace gradwire
