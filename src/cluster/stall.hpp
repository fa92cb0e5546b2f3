#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cluster/activity.hpp"
#include "cluster/job_config.hpp"

namespace gradwire {

/// Times a call that gets no further. It earns warnings from the peer timeout on, and fails at the stall
/// timeout.
class Stall {
 public:
  explicit Stall(const JobConfig& config) : config_(config) {}

  /// Returns whether a call is under way.
  bool note(const Activity& activity, Instant now);

  /// How long the call has gone without progress, as of the last note(); zero if there is none.
  [[nodiscard]] Duration waited() const { return waited_; }

  /// Forgets the wait so far.
  void restart(Instant now);

  /// Takes time in which this process was stopped off the wait.
  void excuse(Duration pause) { unchanged_since_ += pause; }

  /// What is not yet a fault may add to `warnings`.
  std::optional<Fault> judge(const std::function<std::string()>& explain, std::vector<std::string>& warnings);

 private:
  const JobConfig& config_;
  std::uint64_t started_ = 0;
  std::uint64_t steps_ = 0;
  Instant unchanged_since_;
  Duration waited_{};
  Duration next_warning_{};
};

/// How the explanation of a wait for NCCL goes on after the call. `call_elsewhere` is one in which this rank
/// waits on another communicator, or empty.
std::string explain_nccl(Activity::Awaited awaited, const std::string& call_elsewhere);

}  // namespace gradwire
