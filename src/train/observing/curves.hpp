#pragma once

// What a run's curves are called, and which steps a point stands for. docs/tensorboard.md has both.

#include <cstdint>
#include <optional>
#include <string_view>

#include <gradwire/trainer.hpp>

#include "base/clock.hpp"
#include "train/observing/event_format.hpp"
#include "train/step/tally.hpp"

namespace gradwire::train {

/// Whose scores they are: of `fit`'s test set or an evaluator's, or of whatever `evaluate` was given.
inline constexpr std::string_view validation_curves = "validation";
inline constexpr std::string_view evaluate_curves = "evaluate";

Point point_of(std::string_view curves, std::int64_t step, const Evaluation& means);

/// Sums up the steps between two points. The stretch grows with the run, so that each tenfold length adds
/// about 900 points, and it ends at steps that depend on nothing else.
class Stretch {
 public:
  /// `time` is what this rank took for the step. Returns the point that ends there, if one does.
  std::optional<Point> add(const StepResult& step, const Tally& tally, Duration time);

  /// Ends it early. Nothing if it has no steps.
  std::optional<Point> close();

 private:
  std::optional<std::int64_t> last_step_;
  double lr_ = 0;
  /// Of the steps that were not skipped.
  Tally tally_;
  WeightedSum gradient_norm_;
  /// Samples over seconds.
  WeightedSum throughput_;
};

}  // namespace gradwire::train
