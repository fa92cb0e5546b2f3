#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include <gradwire/trainer.hpp>

#include "data/loader.hpp"
#include "train/observing/pace_judge.hpp"
#include "train/observing/usage_meter.hpp"

namespace gradwire::train {

/// Watches the ranks' speeds in one call of `fit`, names the slow, and with `balance` shares the batch by
/// speed. All ranks make the same calls.
///
/// At the end of each window of steps, rank 0 gathers the timings, judges them, and tells all ranks the next
/// window's length and shares. So no rank acts on its own clock, or its own rounding.
class Pace {
 public:
  Pace(Communicator& world, const TrainerOptions& options, std::int64_t batch);

  /// Completes the options of a loader that starts with the next step, and that this outlives.
  LoaderOptions steer(LoaderOptions options);

  void note_step(const Share& share, const Lap& lap);

  /// Follows each step.
  void compare_if_due();

 private:
  struct Sums {
    std::int64_t samples = 0;
    Duration loading{};
    Lap steps;
  };

  std::vector<Timing> gather_timings();
  void warn_of(std::span<const PaceJudge::Laggard> laggards) const;
  void plan_shares(std::span<const std::int64_t> shares);
  [[nodiscard]] Range share_at(std::int64_t step, std::int64_t samples) const;

  Communicator& world_;
  const int rank_;
  const bool balances_;
  const bool compares_;
  const std::int64_t granule_;
  /// Only rank 0's observes.
  PaceJudge judge_;
  std::int64_t steps_ = 0;
  Range window_;
  Sums sums_;

  /// The loader's thread reads these.
  mutable std::mutex mutex_;
  std::vector<std::int64_t> old_shares_;
  std::vector<std::int64_t> shares_;
  std::int64_t shares_since_ = 0;
};

}  // namespace gradwire::train
