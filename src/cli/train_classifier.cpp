// `mlp` and `cnn`, on a folder of arrays.

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include <gradwire/models.hpp>
#include <gradwire/ops.hpp>

#include "base/fail.hpp"
#include "cli/train_progress.hpp"
#include "cli/train_task.hpp"
#include "data/order.hpp"

namespace gradwire::cli {
namespace {

Optimizer optimizer_of(const TrainArguments& arguments) {
  const std::string rule = arguments.optimizer.value_or("adamw");
  if (rule == "sgd") {
    return SGD{.lr = arguments.lr.value_or(0.05),
               .momentum = arguments.momentum.value_or(0.9),
               .weight_decay = arguments.weight_decay.value_or(0)};
  }
  if (rule != "adamw")
    fail("--optimizer {} is for lr and dlrm; {} takes adamw or sgd", rule, arguments.model);
  return AdamW{.lr = arguments.lr.value_or(5e-3), .weight_decay = arguments.weight_decay.value_or(0.05)};
}

Schedule schedule_of(const TrainArguments& arguments, std::int64_t epoch_steps) {
  const std::int64_t epochs =
      std::min(arguments.epochs, std::numeric_limits<std::int64_t>::max() / epoch_steps);
  const std::int64_t steps = arguments.steps.value_or(epochs * epoch_steps);
  constexpr double warmup_share = 0.3;
  const bool cosine = arguments.schedule != "constant";
  return {.warmup_steps = arguments.warmup.value_or(
              cosine ? static_cast<std::int64_t>(warmup_share * static_cast<double>(steps)) : 0),
          .decay = cosine ? Schedule::Decay::cosine : Schedule::Decay::none};
}

/// These data sets have no names for their labels, only numbers.
std::string config_of(const TrainArguments& arguments, const DataSplits& data) {
  std::vector<std::int64_t> labels(data.classes);
  std::iota(labels.begin(), labels.end(), 0);
  const auto [scale, mean, deviation] = data.preprocessing;
  return fmt::format(R"({{"model": "{}", "input": {}, "labels": ["{}"], )"
                     R"("preprocessing": {{"scale": {}, "mean": {}, "deviation": {}}}}})",
                     arguments.model, to_string(data.input), fmt::join(labels, R"(", ")"), scale, mean,
                     deviation);
}

Loss loss_of(const Module& model, const Batch& batch) {
  const Tensor logits = model(batch["x"]);
  Loss loss = cross_entropy(logits, batch["y"]);
  loss.metrics["accuracy"] = accuracy(logits, batch["y"]);
  return loss;
}

Task load(const TrainArguments& arguments, const Optimizer& optimizer) {
  const DataSplits data = open_dataset(arguments.data);
  if (data.classes == 0) {
    fail("{} is a classifier, and the targets in {} are not integer labels", arguments.model, arguments.data);
  }
  std::unique_ptr<Module> model = make_model(arguments.model, {.input = data.input, .classes = data.classes});
  const Module* const classifier = model.get();
  const std::int64_t batch_size = arguments.batch.value_or(128);
  return {.model = std::move(model),
          .loss = [classifier](const Batch& batch) { return loss_of(*classifier, batch); },
          .optimizer = optimizer,
          .schedule = schedule_of(arguments, steps_per_epoch(data.train->size(), batch_size)),
          .batch = batch_size,
          .config = config_of(arguments, data),
          .data_text = counted(data.train->size(), "sample"),
          .fit = [data](Trainer& trainer, const FitOptions& options) { return trainer.fit(data, options); }};
}

}  // namespace

TaskLoader plan_classifier(const TrainArguments& arguments) {
  return [arguments, optimizer = optimizer_of(arguments)] { return load(arguments, optimizer); };
}

}  // namespace gradwire::cli
