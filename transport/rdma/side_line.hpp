#pragma once

// The TCP connection over which an RDMA link is set up. A link takes locked memory and opens a way to
// registered memory before the cluster's handshake can run on it. So a listener's handle holds a random
// ticket, which only the job's ranks learn, and a message without it is not read.

#include <cstdint>
#include <functional>
#include <memory>

#include <gradwire/transport.hpp>
#include "transport/message_channel.hpp"

namespace gradwire::rdma {

using SideLine = std::unique_ptr<MessageChannel>;

/// Every message repeats the ticket, so `adopt`'s link must send nothing until it has received something.
/// `version` is that of the messages.
GRADWIRE_API std::unique_ptr<Listener> listen_for_side_lines(
    Transport& tcp, std::uint32_t version, std::function<std::unique_ptr<Link>(SideLine)> adopt);

/// Throws Error.
GRADWIRE_API SideLine dial_side_line(Transport& tcp, std::uint32_t version, const Handle& handle);

}  // namespace gradwire::rdma
