#include "train/tally.hpp"

#include <cmath>
#include <limits>

#include "base/fail.hpp"

namespace gradwire::train {
namespace {

double only_element(const Tensor& tensor, std::string_view name) {
  if (!tensor.defined()) fail("the loss function returned no tensor for '{}'", name);
  if (tensor.shape().elements() != 1) {
    fail("the loss function returned shape {} for '{}', which must be one element: the mean over the batch",
         to_string(tensor.shape()), name);
  }
  return tensor.item();
}

}  // namespace

WeightedSum& WeightedSum::operator+=(const WeightedSum& other) {
  sum += other.sum;
  weight += other.weight;
  return *this;
}

double WeightedSum::mean() const {
  return weight > 0 ? sum / weight : std::numeric_limits<double>::quiet_NaN();
}

Tally& Tally::operator+=(const Tally& other) {
  samples += other.samples;
  loss += other.loss;
  for (const auto& [name, metric] : other.metrics) metrics[name] += metric;
  return *this;
}

Evaluation Tally::means() const {
  Evaluation result{.samples = samples, .loss = loss.mean()};
  for (const auto& [name, metric] : metrics) result.metrics[name] = metric.mean();
  return result;
}

Tally tally_of(const Loss& loss, std::int64_t samples) {
  const double weight = loss.weight.value_or(static_cast<double>(samples));
  if (!std::isfinite(weight) || weight < 0) {
    fail("the loss function returned a weight of {}, which must be finite and not negative", weight);
  }
  Tally tally{.samples = samples};
  if (weight == 0) return tally;  // a mean of no terms may well be NaN
  tally.loss = {only_element(loss.mean, "loss") * weight, weight};
  for (const auto& [name, metric] : loss.metrics) {
    tally.metrics[name] = {only_element(metric, name) * weight, weight};
  }
  return tally;
}

}  // namespace gradwire::train
