#pragma once

// How one rank's clock relates to rank 0's. Clocks of different hosts start at their boots, and drift.

#include <span>

#include "base/clock.hpp"

namespace gradwire::train {

/// Rank 0's clock showed `theirs` at some time between this rank's `sent` and `received`.
struct RoundTrip {
  Instant sent;
  Instant theirs;
  Instant received;
};

struct ClockOffset {
  /// By this rank's clock.
  Instant measured_at;
  /// Rank 0's clock less this rank's.
  Duration offset{};
  /// The true offset was no further away.
  Duration error{};
};

/// Each trip bounds the offset on both sides, so a slow one does no harm. There is at least one.
ClockOffset estimate_offset(std::span<const RoundTrip> trips);

/// Rank 0's time at this rank's `instant`. The offset moves evenly from the first to the last, and stays put
/// beyond them. Later instants stay later.
Instant translate(Instant instant, const ClockOffset& first, const ClockOffset& last);

}  // namespace gradwire::train
