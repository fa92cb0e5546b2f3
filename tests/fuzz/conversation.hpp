#pragma once

// An input as what several peers say in turn, once they have passed the handshake.

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "cluster/channel.hpp"
#include "cluster/handshake.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {

inline constexpr Instant start{std::chrono::hours{1}};

/// A byte, and then a control message. Without a message, the peer hangs up.
struct Turn {
  explicit Turn(std::string_view part) {
    const std::uint8_t byte = take_byte(part);
    peer = byte % 4;
    pause = byte / 4 * std::chrono::milliseconds{100};
    message = part;
  }

  void play(std::unique_ptr<Channel>& channel) const {
    if (message.empty()) channel.reset();
    if (channel) channel->send_bytes(message);
  }

  int peer;
  /// What passes afterwards.
  Duration pause;
  std::string message;
};

inline std::vector<Turn> turns_in(std::string_view input) {
  std::vector<Turn> turns;
  for (const std::string_view part : split(input)) turns.emplace_back(part);
  return turns;
}

/// Takes a handshake to its end, while `progress` moves the other side. Null if that does not take part.
inline std::unique_ptr<Channel> shake(Handshake handshake, const auto& progress) {
  for (int round = 0; round < 4; ++round) {
    progress();
    if (handshake.progress(start) == Handshake::State::accepted) return handshake.take_channel();
  }
  return nullptr;
}

}  // namespace gradwire::fuzz
