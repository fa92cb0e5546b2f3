#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include <gradwire/data.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// A binary classifier's answers for a batch: two float32 tensors with equally many elements.
struct Predictions {
  /// Higher where a 1 is likelier. Only their order counts, so logits will do.
  Tensor scores;
  /// Each 0 or 1.
  Tensor labels;
};

/// What a loss function returns. A bare tensor converts to it.
struct Loss {
  Loss(Tensor mean) : mean(std::move(mean)) {}

  /// One element: the mean of the batch's terms.
  Tensor mean;
  /// How many terms that is, such as unmasked tokens. The default is the number of samples.
  std::optional<double> weight;
  /// Other one-element means to report, such as "accuracy". They are averaged with the same weight.
  std::map<std::string, Tensor> metrics;
  /// Gives an evaluation the metric "auc", over all ranks' samples. Training steps ignore it.
  std::optional<Predictions> predictions;
};

/// Runs the model on a batch, which is never empty.
using LossFunction = std::function<Loss(const Batch& batch)>;

}  // namespace gradwire
