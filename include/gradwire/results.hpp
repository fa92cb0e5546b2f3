#pragma once

// What a Trainer's calls return.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <gradwire/usage.hpp>

namespace gradwire {

/// Means over all ranks' samples. The same on every rank.
struct Evaluation {
  std::int64_t samples = 0;
  double loss = 0;
  std::map<std::string, double> metrics;
};

/// One step over all ranks. The same on every rank, except that with staleness `samples`, `loss`, `metrics`,
/// `skipped` and `gradient_norm` describe this rank's share, if it has one.
struct StepResult {
  /// Steps so far, this one included.
  std::int64_t step = 0;
  /// Zero when every rank's batch was empty, in which case nothing happened.
  std::int64_t samples = 0;
  double loss = 0;
  std::map<std::string, double> metrics;
  /// The learning rate after the schedule.
  double lr = 0;
  /// A gradient was not finite, so the weights were left alone.
  bool skipped = false;
  /// The averaged gradient's norm before clipping. Without clipping, only some steps measure it.
  std::optional<double> gradient_norm;
  /// The step at which `fit` will end. Unset in a loop of your own, and on a stream without `steps`.
  std::optional<std::int64_t> last_step;
  /// Some rank has called `request_stop` since the step before, or with staleness somewhat earlier.
  bool stop_requested = false;
};

/// One pass over the training set. The same on every rank.
struct EpochResult {
  /// Epochs so far, this one included.
  std::int64_t epoch = 0;
  /// Means over the epoch's steps, during which the weights moved.
  Evaluation train;
  std::optional<Evaluation> test;
};

/// How a call of `fit` ended.
struct FitResult {
  /// Steps so far, those before this call included.
  std::int64_t steps = 0;
  /// The mean training loss over the latest epoch, or as much of it as has run.
  double loss = 0;
  /// The final weights on the test set. Unset if there is none, or after a stop in mid-epoch.
  std::optional<Evaluation> test;
  /// All ranks' samples over this rank's time for the steps: data loading counts, evaluation and saving do
  /// not.
  double samples_per_s = 0;
  /// `request_stop` ended it early.
  bool stopped = false;
  /// Some rank called `request_stop`, even if too late to cut anything short.
  bool stop_requested = false;
  /// Where the time of this call's steps went.
  Usage usage;
};

}  // namespace gradwire
