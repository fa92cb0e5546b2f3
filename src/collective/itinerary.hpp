#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "collective/pass.hpp"

namespace gradwire {

/// One send or receive: a slice of a large block, or several small blocks.
struct Message {
  enum class Action : std::uint8_t { send, receive, reduce };

  [[nodiscard]] bool shares_bytes_with(const Message& other) const {
    return track == other.track && blocks.overlaps(other.blocks);
  }

  Action action{};
  /// As in the schedule.
  bool is_partial = false;
  bool completes = false;
  int peer = 0;
  BlockRange blocks;
  /// Slices of a block that have different tracks have nothing to do with each other.
  std::size_t track = 0;
  std::span<std::byte> place;
  /// Where its partial reduction lies in the room for those.
  std::size_t partial_offset = 0;
};

/// Cuts a pass into messages, and so does all the pipelining. The whole schedule runs on a few slices of each
/// block before it runs on the next few, which keeps them in the cache from round to round.
///
/// Both ends of a link count in the same order, which is why their messages match.
class Itinerary {
 public:
  /// The pass must last until next() has returned false.
  void begin(const Pass& pass);

  /// Returns whether there was another message.
  bool next(Message& message);

  /// The bytes that the pass needs for partial reductions, if it keeps them apart.
  [[nodiscard]] std::size_t room_for_partials() const;

 private:
  [[nodiscard]] const Leg& leg() const;
  bool cut(Message& message) const;
  void place_partial(Message& message) const;
  void move_on();

  const Pass* pass_ = nullptr;
  std::size_t slices_ = 0;
  int blocks_at_a_time_ = 1;

  // From the outermost loop to the innermost.
  std::size_t first_slice_ = 0;
  std::size_t round_ = 0;
  std::size_t slice_ = 0;
  int blocks_done_ = 0;
  bool receives_ = false;
  bool wraps_ = false;
};

}  // namespace gradwire
