#pragma once

// How a full slot is written. An ordinary store must first take its line from the reader's cache. Between
// cores that share no cache, as across chiplets and sockets, going through memory is over twice as fast, and
// between those that do it is half as fast. Threads and virtual cores move, so a link keeps trying both.

#include <cstddef>
#include <cstdint>

#include "base/clock.hpp"

namespace gradwire::shm {

enum class Stores : std::uint8_t { cached, streamed };

/// Times a few pairs of neighbouring slots in every period, one slot each way, and keeps to the winner.
class StoreContest {
 public:
  static constexpr unsigned period = 512;
  static constexpr unsigned pairs = 4;

  [[nodiscard]] bool is_timed() const { return position_ < 2 * pairs; }

  [[nodiscard]] Stores next() const {
    if (!is_timed()) return winner_;
    return position_ % 2 == 0 ? Stores::cached : Stores::streamed;
  }

  /// Moves on to the next slot. `spent` matters only if this one was timed.
  void advance(Duration spent);

 private:
  // The first laps of the ring fault its pages in, and are no guide.
  unsigned position_ = period - 32;
  Duration cached_{};
  unsigned streamed_wins_ = 0;
  Stores winner_ = Stores::cached;
};

/// Copies `slot_bytes` to `bulk`, which starts a cache line. A later store will not overtake them.
void write_slot(std::byte* bulk, const std::byte* from, StoreContest& contest);

}  // namespace gradwire::shm
