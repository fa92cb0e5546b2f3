#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

#include <gradwire/trainer.hpp>

#include "train/observing/curve_warning.hpp"

namespace gradwire::train {

/// An evaluator's scores for TensorBoard, if the run has event files. They have a folder of their own, since
/// TensorBoard follows only one writer in each.
class ScoreCurves {
 public:
  explicit ScoreCurves(std::filesystem::path run) : run_(std::move(run)) {}

  /// Replaces the points from `step` on. A failure earns one warning.
  void add(std::int64_t step, const Evaluation& means);

 private:
  std::filesystem::path run_;
  /// Empty unless this evaluator has a file that ends in a whole record.
  std::filesystem::path file_;
  CurveWarning warning_;
};

}  // namespace gradwire::train
