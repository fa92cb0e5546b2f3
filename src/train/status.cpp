#include "train/status.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "train/texts.hpp"

namespace gradwire::train {
namespace {

/// The first words. A word for each parameter follows, and then a sum and a weight for each metric.
enum Word : std::size_t {
  samples,
  loss_sum,
  loss_weight,
  stop,
  non_finite,
  failed,
  new_metrics,
  header_size
};

}  // namespace

Status StatusExchange::combine(const Status& own) {
  while (true) {
    encode(own);
    world_.allreduce(std::span{words_});
    if (words_[new_metrics] == 0) return decode(own.used.size());
    learn_metric_names(own.tally);
  }
}

void StatusExchange::encode(const Status& own) {
  words_.assign(header_size, 0);
  words_[samples] = static_cast<double>(own.tally.samples);
  words_[loss_sum] = own.tally.loss.sum;
  words_[loss_weight] = own.tally.loss.weight;
  words_[stop] = own.stop;
  words_[non_finite] = own.non_finite;
  words_[failed] = own.failed;
  words_[new_metrics] = static_cast<double>(own.tally.metrics.size());
  words_.insert(words_.end(), own.used.begin(), own.used.end());
  for (const std::string& name : metric_names_) {
    WeightedSum metric;
    if (const auto found = own.tally.metrics.find(name); found != own.tally.metrics.end()) {
      metric = found->second;
      words_[new_metrics] -= 1;
    }
    words_.push_back(metric.sum);
    words_.push_back(metric.weight);
  }
}

Status StatusExchange::decode(std::size_t parameters) const {
  const double* word = words_.data() + header_size;
  Status all{
      .tally = {.samples = static_cast<std::int64_t>(words_[samples]),
                .loss = {words_[loss_sum], words_[loss_weight]}},
      .used = std::vector<bool>(word, word + parameters),
      .stop = words_[stop] != 0,
      .non_finite = words_[non_finite] != 0,
      .failed = words_[failed] != 0,
  };
  word += parameters;
  for (const std::string& name : metric_names_) {
    const WeightedSum metric{word[0], word[1]};
    if (metric.weight > 0) all.tally.metrics[name] = metric;
    word += 2;
  }
  return all;
}

void StatusExchange::learn_metric_names(const Tally& own) {
  Texts own_names;
  for (const auto& [name, metric] : own.metrics) own_names.push_back(name);
  std::set<std::string> names(metric_names_.begin(), metric_names_.end());
  for (const Texts& reported : gather_texts(world_, own_names))
    names.insert(reported.begin(), reported.end());
  metric_names_.assign(names.begin(), names.end());
}

}  // namespace gradwire::train
