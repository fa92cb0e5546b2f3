#pragma once

// What travels over a link's queue pairs. docs/rdma.md describes the protocol.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <gradwire/transport.hpp>
#include "transport/rdma/choice.hpp"

namespace gradwire::verbs {

/// A frame is whatever uses up one of the peer's posted receives. Its kind travels as immediate data.
enum class FrameKind : std::uint8_t {
  credit,  ///< Empty. It only returns credits, and costs none.
  probe,
  grants,  ///< One Grant or more.

  // These wait in their slots until their receive is posted.
  header,    ///< A Header, and the message itself if that is small.
  fragment,  ///< A piece of a large message for memory that is not registered.
  written,   ///< The last write of a large message on this rail.
};

/// The size of a fragment, and the most that can travel with a header.
inline constexpr std::size_t small_bytes = std::size_t{16} << 10;

/// A message of up to this size travels with its header.
inline std::size_t eager_bytes(const Transfer& transfer) {
  return transfer.may_be_on_device ? 0 : small_bytes;
}

/// Each direction has at most this many messages under way.
inline constexpr std::size_t message_window = 32;

inline constexpr const char* broken_protocol = "the other end does not keep to gradwire's RDMA protocol";

struct Header {
  std::uint64_t length;
  Envelope envelope;
};

/// A receive with room for a large message is posted.
struct Grant {
  std::uint64_t message = 0;
  std::uint64_t room = 0;
  /// Where to write it, or 0 if it is to be sent in fragments.
  std::uint64_t address = 0;
  std::array<std::uint32_t, rdma::max_paths> keys{};
};

/// How a large message is cut into pieces, which take turns on the first few rails. Both ends work it out.
struct Cut {
  Cut(std::size_t length, std::size_t all_rails, std::size_t max_piece_bytes)
      : rails(std::clamp<std::size_t>(length / min_stripe_bytes, 1, all_rails)),
        piece_bytes(std::min((length / (rails * page_bytes) + 1) * page_bytes, max_piece_bytes)),
        pieces((length + piece_bytes - 1) / piece_bytes) {}

  [[nodiscard]] std::span<std::byte> piece_of(std::span<std::byte> message, std::size_t piece) const {
    return message.subspan(piece * piece_bytes, std::min(piece_bytes, message.size() - piece * piece_bytes));
  }
  [[nodiscard]] bool is_last_on_its_rail(std::size_t piece) const { return piece + rails >= pieces; }

  /// Below this, a second rail costs more than it saves.
  static constexpr std::size_t min_stripe_bytes = std::size_t{60} << 10;
  static constexpr std::size_t page_bytes = 4096;

  std::size_t rails;
  std::size_t piece_bytes;
  std::size_t pieces;
};

}  // namespace gradwire::verbs
