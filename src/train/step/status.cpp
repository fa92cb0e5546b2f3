#include "train/step/status.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "accord/texts.hpp"

namespace gradwire::train {
namespace {

/// The first words. A word for each parameter follows, then the buffers', and then a sum and a weight for
/// each metric.
enum Word : std::size_t {
  samples,
  loss_sum,
  loss_weight,
  stop,
  non_finite,
  failed,
  newcomers,
  pushed_bytes,
  waiting,
  lacks_metrics,
  norm_sum,
  norm_count,
  header_size
};

}  // namespace

Status StatusExchange::combine(const Status& own) {
  while (true) {
    encode(own, words_);
    world_.allreduce(std::span{words_});
    if (words_[lacks_metrics] == 0) return decode(own, words_);
    learn_metric_names(own.tally);
  }
}

bool StatusExchange::knows_metrics_of(const Tally& own) const {
  return std::ranges::all_of(own.metrics, [&](const auto& metric) {
    return std::ranges::binary_search(metric_names_, metric.first);
  });
}

void StatusExchange::encode(const Status& own, std::vector<double>& words) const {
  words.assign(header_size, 0);
  words[samples] = static_cast<double>(own.tally.samples);
  words[loss_sum] = own.tally.loss.sum;
  words[loss_weight] = own.tally.loss.weight;
  words[stop] = own.stop;
  words[non_finite] = own.non_finite;
  words[failed] = own.failed;
  words[newcomers] = own.newcomers;
  words[pushed_bytes] = static_cast<double>(own.pushed_bytes);
  words[waiting] = own.waiting;
  words[lacks_metrics] = !knows_metrics_of(own.tally);
  words[norm_sum] = own.gradient_norms.sum;
  words[norm_count] = own.gradient_norms.weight;
  words.insert(words.end(), own.used.begin(), own.used.end());
  words.insert(words.end(), own.buffers.begin(), own.buffers.end());
  for (const std::string& name : metric_names_) {
    const auto found = own.tally.metrics.find(name);
    const WeightedSum metric = found != own.tally.metrics.end() ? found->second : WeightedSum{};
    words.push_back(metric.sum);
    words.push_back(metric.weight);
  }
}

Status StatusExchange::decode(const Status& own, std::span<const double> words) const {
  const auto buffers = words.begin() + header_size + std::ssize(own.used);
  auto word = words.end() - 2 * std::ssize(metric_names_);
  Status all{
      .tally = {.samples = static_cast<std::int64_t>(words[samples]),
                .loss = {words[loss_sum], words[loss_weight]}},
      .used = std::vector<bool>(words.begin() + header_size, buffers),
      .stop = words[stop] != 0,
      .non_finite = words[non_finite] != 0,
      .failed = words[failed] != 0,
      .newcomers = words[newcomers] != 0,
      .pushed_bytes = static_cast<std::uint64_t>(words[pushed_bytes]),
      .waiting = static_cast<int>(words[waiting]),
      .lacks_metrics = words[lacks_metrics] != 0,
      .buffers = {buffers, word},
      .gradient_norms = {words[norm_sum], words[norm_count]},
  };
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
