#include "train/observing/clock_offset.hpp"

#include <algorithm>

namespace gradwire::train {

ClockOffset estimate_offset(std::span<const RoundTrip> trips) {
  Duration least = Duration::min();
  Duration most = Duration::max();
  for (const RoundTrip& trip : trips) {
    least = std::max(least, trip.theirs - trip.received);
    most = std::min(most, trip.theirs - trip.sent);
  }
  // Clocks that agree this well are one and the same, as on one host.
  const bool allows_zero = least <= Duration::zero() && most >= Duration::zero();
  const Duration offset = allows_zero ? Duration::zero() : least + (most - least) / 2;
  return {trips.back().received, offset,
          std::max(std::chrono::abs(offset - least), std::chrono::abs(most - offset))};
}

Instant translate(Instant instant, const ClockOffset& first, const ClockOffset& last) {
  if (instant <= first.measured_at) return instant + first.offset;
  if (instant >= last.measured_at) return instant + last.offset;
  const double share =
      to_seconds(instant - first.measured_at) / to_seconds(last.measured_at - first.measured_at);
  return instant + first.offset + std::chrono::round<Duration>(share * (last.offset - first.offset));
}

}  // namespace gradwire::train
