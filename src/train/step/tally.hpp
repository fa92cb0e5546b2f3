#pragma once

// Means kept as sums, so that they add up exactly over micro-batches, ranks and steps.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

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

/// What a loss function said about some batches, with the numbers still on their device.
class OpenTally {
 public:
  /// Returns the batch's weight. Throws if the loss is malformed.
  double add(const Loss& loss, std::int64_t samples);

  /// The one-element tensors that `close` needs on the host.
  [[nodiscard]] const std::vector<Tensor>& means() const { return means_; }
  [[nodiscard]] Tally close(std::span<const Tensor> means_on_host) const;

 private:
  struct Term {
    /// Unset for the loss.
    std::optional<std::string> metric;
    double weight;
  };

  void add_term(const Tensor& mean, Term term);

  std::int64_t samples_ = 0;
  std::vector<Term> terms_;
  std::vector<Tensor> means_;
};

}  // namespace gradwire::train
