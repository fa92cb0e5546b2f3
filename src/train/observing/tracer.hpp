#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <gradwire/trainer.hpp>

#include "accord/failure_relay.hpp"
#include "base/origin.hpp"
#include "base/timeline.hpp"
#include "train/observing/clock_offset.hpp"

namespace gradwire::train {

/// One rank's part in a run's trace. Each records by itself, and rank 0 gathers and writes.
class Tracer {
 public:
  /// Shared evenly among the ranks.
  static constexpr std::size_t most_slices = 1'000'000;

  /// Does nothing yet. `world` outlives it, and may be assigned new members.
  explicit Tracer(Communicator& world) : world_(world) {}

  /// No other rank can be asked any more. So rank 0 writes its own timeline, unless the file has all ranks'.
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  /// Null if there is no trace, or no longer.
  [[nodiscard]] const std::shared_ptr<Timeline>& timeline() const { return timeline_; }

  /// Counts a step that had samples.
  void note_step() { ++plan_.steps_taken; }

  /// Whether there are steps that the file lacks.
  [[nodiscard]] bool has_news() const { return timeline_ && plan_.steps_taken > plan_.steps_written; }

  /// Whether the last step has been traced. Then `write` also ends the trace.
  [[nodiscard]] bool is_complete() const { return plan_.steps_taken >= plan_.steps_wanted; }

  // All ranks make these calls together. After PeerLost, `regroup` comes first.

  /// Throws on all ranks if rank 0 could not write the file.
  void open(FailureRelay& failures, const TrainerOptions& options);

  /// All ranks, newcomers too, go on with the trace of rank 0, and with its clock.
  void regroup();

  /// Writes the file with what there is, unless it has that already. A failed write is only logged.
  void write();

 private:
  /// The same on all ranks.
  struct Plan {
    /// Zero if there is no trace, or no longer.
    std::int64_t steps_wanted = 0;
    std::int64_t steps_taken = 0;
    /// Of those that are in the file.
    std::int64_t steps_written = 0;
  };

  void write_alone();
  ClockOffset measure_offset();
  [[nodiscard]] std::string own_events(const ClockOffset& offset, Instant origin) const;
  std::string gather(const std::string& events);
  void save(std::string_view events) const;
  void stop();

  Communicator& world_;
  Plan plan_;
  std::filesystem::path file_;
  std::shared_ptr<Timeline> timeline_;
  Instant started_;
  ClockOffset first_offset_;
  /// As of the last regrouping that got this far.
  int rank_ = 0;
  int size_ = 1;
  std::string name_;
  Origin origin_;
};

}  // namespace gradwire::train
