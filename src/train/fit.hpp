#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include <gradwire/trainer.hpp>

#include "base/clock.hpp"
#include "data/source.hpp"
#include "train/observing/usage_meter.hpp"
#include "train/run.hpp"

namespace gradwire::train {

/// What one call of `Trainer::fit` has done so far. An elastic one starts afresh after each regrouping.
struct Effort {
  /// The clock runs on through a recovery.
  void start_clock() { running_since = running_since.value_or(Clock::now()); }
  void stop_clock() {
    if (running_since) time += Clock::now() - *std::exchange(running_since, std::nullopt);
  }

  int starts = 0;
  std::int64_t samples = 0;
  Duration time{};
  std::optional<Instant> running_since;
  UsageMeter usage;
  /// The ranks have agreed to stop.
  bool stop = false;
};

/// Trains from where `run` stands to where `options` end. Throws on all ranks if there is no `train`.
FitResult fit(Run& run, std::optional<Source> train, std::optional<Source> test, const FitOptions& options,
              Effort& effort);

}  // namespace gradwire::train
