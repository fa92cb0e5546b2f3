#pragma once

// A context is a number that names a set of links alike on all ranks. Each communicator has one, and those of
// its messages derive from it.

#include <cstdint>

#include "base/random.hpp"

namespace gradwire {

/// The context of a link that carries control messages.
inline constexpr std::uint64_t control_context = 0;

/// That of the communicator which connect() gives, and that of the links between servers.
inline constexpr std::uint64_t first_context = 1;
inline constexpr std::uint64_t replication_context = 2;

/// One of these is set in the context of messages and in a knock, and neither in any other.
inline constexpr std::uint64_t upward_messages = std::uint64_t{1} << 60;
inline constexpr std::uint64_t downward_messages = std::uint64_t{1} << 61;

/// A link that only asks the higher rank to dial a control link.
inline constexpr std::uint64_t knock_context = control_context | upward_messages;

/// The context that `context` is, or whose messages it carries.
constexpr std::uint64_t owner_of(std::uint64_t context) {
  return context & ~(upward_messages | downward_messages);
}

/// The same on all ranks, and as good as unique. The top bit avoids the fixed contexts.
constexpr std::uint64_t derive_context(std::uint64_t parent, std::uint64_t sequence) {
  return owner_of(random_word(parent, sequence)) | std::uint64_t{1} << 63;
}

/// Names a context's second set of links, for transfers that cannot keep their order with the others.
constexpr std::uint64_t side_of(std::uint64_t context) { return context ^ std::uint64_t{1} << 62; }

/// With the peer, it names the link from one of the job's ranks to another.
constexpr std::uint64_t message_context(std::uint64_t owner, int sender, int receiver) {
  return owner | (sender < receiver ? upward_messages : downward_messages);
}

/// Whether `context` carries messages, and from `rank` to `peer`.
constexpr bool is_sender(std::uint64_t context, int rank, int peer) {
  return context == message_context(owner_of(context), rank, peer);
}

}  // namespace gradwire
