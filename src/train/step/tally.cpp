#include "train/step/tally.hpp"

#include <cmath>
#include <limits>

#include "base/fail.hpp"

namespace gradwire::train {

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

double OpenTally::add(const Loss& loss, std::int64_t samples) {
  const double weight = loss.weight.value_or(static_cast<double>(samples));
  if (!std::isfinite(weight) || weight < 0) {
    fail("the loss function returned a weight of {}, which must be finite and not negative", weight);
  }
  samples_ += samples;
  if (weight == 0) return 0;  // a mean of no terms may well be NaN
  add_term(loss.mean, {.weight = weight});
  for (const auto& [name, metric] : loss.metrics) add_term(metric, {name, weight});
  return weight;
}

void OpenTally::add_term(const Tensor& mean, Term term) {
  const std::string name = term.metric.value_or("loss");
  if (!mean.defined()) fail("the loss function returned no tensor for '{}'", name);
  if (mean.shape().elements() != 1) {
    fail("the loss function returned shape {} for '{}', which must be one element: the mean over the batch",
         to_string(mean.shape()), name);
  }
  // Memory that the loss function borrowed may change before the tally is closed.
  means_.push_back(mean.detach().clone());
  terms_.push_back(std::move(term));
}

Tally OpenTally::close(std::span<const Tensor> means_on_host) const {
  Tally tally{.samples = samples_};
  for (std::size_t index = 0; index < terms_.size(); ++index) {
    const auto& [metric, weight] = terms_[index];
    (metric ? tally.metrics[*metric] : tally.loss) += {means_on_host[index].item() * weight, weight};
  }
  return tally;
}

}  // namespace gradwire::train
