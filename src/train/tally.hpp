#pragma once

// Means kept as sums, so that they add up exactly over micro-batches, ranks and steps.

#include <cstdint>
#include <map>
#include <string>

#include <gradwire/trainer.hpp>

namespace gradwire::train {

struct WeightedSum {
  double sum = 0;
  double weight = 0;

  WeightedSum& operator+=(const WeightedSum& other);

  /// NaN without any weight.
  [[nodiscard]] double mean() const;
};

struct Tally {
  std::int64_t samples = 0;
  WeightedSum loss;
  /// Each has its own weight, since not every batch need report it.
  std::map<std::string, WeightedSum> metrics;

  Tally& operator+=(const Tally& other);

  [[nodiscard]] Evaluation means() const;
};

/// What a loss function said about a batch. Throws if that is malformed.
Tally tally_of(const Loss& loss, std::int64_t samples);

}  // namespace gradwire::train
