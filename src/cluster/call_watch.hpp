#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cluster/activity.hpp"
#include "cluster/fault.hpp"
#include "cluster/group.hpp"
#include "cluster/job_config.hpp"
#include "cluster/roster.hpp"
#include "cluster/stall.hpp"
#include "cluster/wire.pb.h"

namespace gradwire {

/// Explains why a communicator's call does not end, from what the neighbours' heartbeats say: a rank made
/// another call, has closed the communicator, or is late. All ranks here are the job's.
class CallWatch {
 public:
  CallWatch(const JobConfig& config, const Roster& roster, const Participant& participant,
            const Group& group);

  void hear(int neighbour, const wire::Report& report) { reports_[neighbour] = report; }
  void hear(int neighbour, const wire::Closed& closed);

  /// Looks at this rank's call again. What is not yet a fault may add to `warnings`.
  /// `elsewhere` is as for report().
  std::optional<Fault> judge(Instant now, const wire::Elsewhere& elsewhere,
                             std::vector<std::string>& warnings);

  /// How long the call has gone without progress, as of the last judge(); zero if there is none.
  [[nodiscard]] Duration waited() const { return stall_.waited(); }

  /// Takes time in which this process was stopped off the wait.
  void excuse(Duration pause) { stall_.excuse(pause); }

  [[nodiscard]] bool involves(int rank) const;

  /// The call in which this rank waits, for those who miss the rank in `other`.
  [[nodiscard]] wire::Elsewhere as_seen_from(const CallWatch& other) const;

  /// What to tell the neighbours, as of the last judge(). `elsewhere` is a call in which this rank waits
  /// on another communicator, if there is one.
  [[nodiscard]] wire::Report report(const wire::Elsewhere& elsewhere) const;

  [[nodiscard]] const Participant& participant() const { return participant_; }

 private:
  [[nodiscard]] std::optional<Fault> find_conflict() const;
  [[nodiscard]] wire::Position own_position() const;
  [[nodiscard]] wire::Position hindmost() const;
  [[nodiscard]] std::string explain_wait(const wire::Elsewhere& elsewhere) const;

  const JobConfig& config_;
  const Roster& roster_;
  const Participant& participant_;
  const Group& group_;
  std::map<int, wire::Report> reports_;
  std::map<int, std::uint64_t> closed_after_;
  Activity activity_;
  Stall stall_;
};

}  // namespace gradwire
