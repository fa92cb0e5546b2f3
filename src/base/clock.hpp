#pragma once

#include <algorithm>
#include <chrono>

namespace gradwire {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

/// Seconds in clock ticks. Anything above a year, infinity included, is a year, so that deadlines cannot
/// overflow.
inline Duration to_duration(std::chrono::duration<double> seconds) {
  constexpr std::chrono::duration<double> year = std::chrono::years{1};
  return std::chrono::duration_cast<Duration>(std::min(seconds, year));
}

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace gradwire
