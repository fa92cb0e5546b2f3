#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include <gradwire/communicator.hpp>

#include "train/step/status.hpp"

namespace gradwire::train {

/// The most steps by which ranks may be apart, even with `unbounded_staleness`. It bounds the queues.
inline constexpr std::int64_t max_staleness = 4096;

/// Statuses that are combined in the background, while a rank goes on for up to `staleness` more steps.
///
/// Ranks therefore hear of a stop, a failure or a new metric at different steps, and must still act on it at
/// the same one. So a rank that has heard goes on in lockstep: it waits for each step's own status, and says
/// so in it. The first status for which all ranks wait is a meeting. A rank without samples waits too, which
/// makes a step without any a meeting. No rank ever waits for more than a synchronous step would.
class StatusWindow {
 public:
  StatusWindow(Communicator& world, StatusExchange& statuses, std::int64_t staleness);

  /// Sends the status of a step whose update has ended, and returns when this rank may start the next. The
  /// result is all ranks' status of this step, if this rank has waited for it.
  std::optional<Status> post(Status own);

  /// Waits for all statuses, and adds the metrics that they lack. All ranks call it together, after the same
  /// step.
  void complete();

  /// The oldest status that has not been taken, if it is complete.
  std::optional<Status> take_oldest();

  /// The latest step's, after `complete`.
  Status take_latest();

  /// Whether a status since the last call has asked to stop.
  bool take_stop();

 private:
  struct Entry {
    Status own;
    std::vector<double> words;
    Work sum;
    Status all;
  };

  void receive(std::size_t most_in_flight);

  Communicator& world_;
  StatusExchange& statuses_;
  std::size_t staleness_;
  std::deque<Entry> entries_;
  /// Of the latest entries.
  std::size_t in_flight_ = 0;
  bool wants_meeting_ = false;
  bool stop_ = false;
};

}  // namespace gradwire::train
