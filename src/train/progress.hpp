#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "train/step/tally.hpp"

namespace gradwire::train {

/// What a run has seen of the stream that it stands in, by which it knows that stream again.
struct StreamProgress {
  std::string signature;
  /// The reader's, after `Progress::dataset_size` samples.
  std::uint64_t checksum = 0;
  /// No samples follow those.
  bool ended = false;
};

/// How far a run has come. It is the same on all ranks, and does not depend on how many there are.
struct Progress {
  std::int64_t steps = 0;
  /// Epochs that have been trained, evaluated and reported.
  std::int64_t epochs = 0;
  /// Samples of the next epoch that have been trained on. All of them, if only its evaluation is left.
  std::int64_t position = 0;
  /// The size of the dataset and of the batch that `position` was reached with. Of a stream, it is the
  /// samples up to the end of the chunk that the last batch came from.
  std::int64_t dataset_size = 0;
  std::int64_t batch = 0;
  /// The steps of the latest epoch that has any.
  Tally epoch_tally;
  /// Unset on a Dataset.
  std::optional<StreamProgress> stream;
  /// In a reproducible run, the step at which `fit` has let the rate decay to zero.
  std::optional<std::int64_t> decay_end;

  /// Only the epoch's evaluation is left.
  [[nodiscard]] bool at_end_of_epoch() const {
    return position > 0 && position == dataset_size && (!stream || stream->ended);
  }
};

}  // namespace gradwire::train
