#pragma once

#include <cstdint>

#include "train/tally.hpp"

namespace gradwire::train {

/// How far a run has come. It is the same on all ranks, and does not depend on how many there are.
struct Progress {
  std::int64_t steps = 0;
  /// Epochs that have been trained, evaluated and reported.
  std::int64_t epochs = 0;
  /// Samples of the next epoch that have been trained on. All of them, if only its evaluation is left.
  std::int64_t position = 0;
  /// The size of the dataset and of the batch that `position` was reached with.
  std::int64_t dataset_size = 0;
  std::int64_t batch = 0;
  /// The steps of the latest epoch that has any.
  Tally epoch_tally;
};

}  // namespace gradwire::train
