#pragma once

// Chrome's trace-event JSON, as Perfetto reads it.

#include <string>

#include "base/timeline.hpp"
#include "train/observing/clock_offset.hpp"

namespace gradwire::train {

/// Whose timeline it is, and how it lies on the job's.
struct TraceProcess {
  int rank = 0;
  /// Any bytes.
  std::string name;
  ClockOffset first_offset;
  ClockOffset last_offset;
  /// Time zero, by rank 0's clock.
  Instant origin;
};

/// One rank's events, each after a comma. To Perfetto, overlap without nesting is an error, so a track
/// gets as many rows as it needs.
std::string trace_events(Timeline::Content content, const TraceProcess& process);

}  // namespace gradwire::train
