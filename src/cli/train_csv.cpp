// `tabular`, on CSV files.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include <gradwire/context.hpp>
#include <gradwire/csv.hpp>
#include <gradwire/ops.hpp>

#include "base/counted.hpp"
#include "base/fail.hpp"
#include "cli/train_dense.hpp"
#include "data/csv/moments.hpp"
#include "data/csv/records.hpp"

namespace gradwire::cli {
namespace {

/// Below 1 for a model that is narrower than the default one. It needs larger weights.
double narrowness_of(const TabularOptions& model) {
  const std::int64_t narrowest = model.hidden.empty() ? 1 : std::ranges::min(model.hidden);
  return std::min(static_cast<double>(narrowest) / 128, 1.0);
}

/// Threads would spend such a step waiting for each other.
bool is_tiny(std::int64_t batch, const TabularOptions& model) {
  return batch <= 128 && std::ranges::all_of(model.hidden, [](std::int64_t width) { return width <= 256; });
}

/// A column of thousands of values is learned in a few passes, and after those is learned by heart.
std::int64_t epochs_for(std::int64_t rows, const Columns& columns) {
  std::int64_t epochs =
      std::clamp<std::int64_t>(std::llround(3000 / std::sqrt(static_cast<double>(rows))), 2, 100);
  for (const Column& column : columns.inputs) {
    if (column.categories.empty()) continue;
    epochs = std::min(epochs, std::max<std::int64_t>(10000 / std::ssize(column.categories), 3));
  }
  return epochs;
}

/// Weight decay is what keeps the model from learning a small data set by heart, so it falls with the rows as
/// a prior's share of the loss does. docs/tabular.md has the data sets on which the constants were chosen.
Defaults defaults_for(const TrainArguments& arguments, std::int64_t rows, const ModelConfig& config) {
  const TabularOptions& model = config.tabular;
  const double root = std::sqrt(static_cast<double>(rows));
  const auto batch =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp(root, 32.0, 1024.0))));
  const double decay = std::min(400 * std::sqrt(static_cast<double>(batch)) / static_cast<double>(rows), 4.0);
  const double rate_share = arguments.init.empty() ? 1 : 0.1;
  const double narrowness = narrowness_of(model);
  return {.adamw_lr = rate_share * 3e-3 / std::sqrt(narrowness),
          .sgd_lr = rate_share * 0.02,
          .weight_decay = decay * narrowness,
          .batch = batch,
          .clip_norm = 1,
          .epochs = epochs_for(rows, config.columns),
          .threads = is_tiny(arguments.batch.value_or(batch), model) ? 1 : 0};
}

CsvOptions options_of(const TrainArguments& arguments, const ModelConfig& config) {
  CsvOptions options = arguments.tabular.csv;
  options.validation = arguments.validation;
  if (arguments.init.empty()) return options;
  const std::string& label = config.columns.label.name;
  if (!options.label.empty() && csv::name_key(options.label) != csv::name_key(label)) {
    fail("--label is {:?}, but the model in {} predicts {:?}. --init needs no --label", options.label,
         arguments.init, label);
  }
  std::vector<std::string>& remembered = options.columns.emplace(config.columns).missing;
  for (const std::string& word : options.format.missing) {
    if (std::ranges::count(remembered, word) == 0) remembered.push_back(word);
  }
  return options;
}

const TabularModel& as_tabular(const Module& model) { return dynamic_cast<const TabularModel&>(model); }

Loss loss_of_tabular_classes(const Module& model, const Batch& batch) {
  const Tensor logits = as_tabular(model).outputs(batch);
  Loss loss = loss_of_classes(logits, batch["y"]);
  if (logits.shape()[1] == 2 && !is_training()) {
    loss.predictions = {.scores = slice(logits, 1, 1, 2) - slice(logits, 1, 0, 1),
                        .labels = cast(batch["y"], DType::float32)};
  }
  return loss;
}

double variance_of_labels(const Dataset& rows) {
  constexpr std::int64_t rows_at_once = 1024;
  csv::Moments moments;
  std::vector<std::int64_t> indices;
  for (std::int64_t first = 0; first < rows.size(); first += rows_at_once) {
    indices.resize(std::min(rows_at_once, rows.size() - first));
    std::iota(indices.begin(), indices.end(), first);
    const Batch batch = rows.get(indices);
    for (const float label : batch["y"].values()) moments.add(label);
  }
  return moments.deviation() * moments.deviation();
}

/// Its metrics are means over rows, as all must be, so the root of "mse" is taken where it is shown.
struct LossOfQuantity {
  Loss operator()(const Module& model, const Batch& batch) const {
    Loss loss = mse_loss(as_tabular(model).outputs(batch), batch["y"]);
    const Tensor error = loss.mean.detach();
    // A metric is a float32, in which the square of more extreme units would be zero or infinite.
    if (deviation >= 1e-15 && deviation <= 1e15) loss.metrics["mse"] = error * (deviation * deviation);
    if (!is_training() && validation_variance > 0) loss.metrics["r2"] = 1 - error / validation_variance;
    return loss;
  }

  double deviation;
  /// Of the standardised label.
  double validation_variance;
};

}  // namespace

Problem pose_csv(const TrainArguments& arguments, ModelConfig config) {
  const CsvSplits data =
      open_csv({arguments.data_paths.begin(), arguments.data_paths.end()}, options_of(arguments, config));
  const std::int64_t rows = data.train->size();
  config.columns = data.columns;
  if (arguments.tabular.hidden) config.tabular.hidden = *arguments.tabular.hidden;
  if (arguments.dropout) config.tabular.dropout = static_cast<float>(*arguments.dropout);

  Problem problem{config,
                  static_cast<const DataSplits&>(data),
                  counted(rows, "row"),
                  defaults_for(arguments, rows, config),
                  data.notes,
                  loss_of_tabular_classes};
  if (data.classes == 0)
    problem.loss =
        LossOfQuantity{data.columns.label.deviation, data.test ? variance_of_labels(*data.test) : 0};
  return problem;
}

}  // namespace gradwire::cli
