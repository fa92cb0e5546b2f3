// `lr` and `dlrm`, on click logs.

#include <fmt/format.h>

#include <algorithm>

#include <gradwire/click_log.hpp>
#include <gradwire/models.hpp>
#include <gradwire/ops.hpp>

#include "base/fail.hpp"
#include "cli/train_task.hpp"

namespace gradwire::cli {
namespace {

/// An optimizer by name, and its rate if a flag gives one.
struct Rule {
  std::string name;
  std::optional<double> lr;
};

struct Rules {
  Rule dense;
  Rule table;
};

bool is_for_tables_alone(std::string_view rule) { return rule == "adagrad" || rule == "ftrl"; }

/// --optimizer and --lr go to each part that has that rule, and the table's own flags override them. Without
/// --optimizer, the rate is that of the model's main part.
Rules rules_of(const TrainArguments& arguments) {
  Rules rules{.dense = {"adam"}, .table = {"adagrad"}};
  if (arguments.optimizer) {
    const Rule given{*arguments.optimizer, arguments.lr};
    rules.table = {given.name == "adamw" ? "adam" : given.name, given.lr};
    if (!is_for_tables_alone(given.name)) rules.dense = given;
  } else {
    (arguments.model == "lr" ? rules.table : rules.dense).lr = arguments.lr;
  }

  const TrainArguments::Clicks& flags = arguments.clicks;
  if (flags.table_optimizer && arguments.optimizer && flags.table_optimizer != rules.table.name) {
    if (is_for_tables_alone(*arguments.optimizer))
      fail("--optimizer {} and --table-optimizer both name the table's rule; give one", *arguments.optimizer);
    rules.table.lr.reset();
  }
  if (flags.table_lr && arguments.lr && !rules.dense.lr)
    fail("--lr and --table-lr both set the table's rate here; give one");
  rules.table.name = flags.table_optimizer.value_or(rules.table.name);
  if (flags.table_lr) rules.table.lr = flags.table_lr;
  return rules;
}

Optimizer dense_optimizer(const TrainArguments& arguments, const Rule& rule) {
  const bool linear = arguments.model == "lr";
  if (rule.name == "sgd") {
    return SGD{.lr = rule.lr.value_or(0.1),
               .momentum = arguments.momentum.value_or(0),
               .weight_decay = arguments.weight_decay.value_or(0)};
  }
  if (rule.name == "adam" && arguments.weight_decay) fail("--weight-decay needs --optimizer adamw or sgd");
  return AdamW{.lr = rule.lr.value_or(linear ? 0.005 : 0.002),
               .weight_decay = arguments.weight_decay.value_or(rule.name == "adamw" ? 0.01 : 0)};
}

/// The constants of Adagrad and FTRL are meant for sums of gradients, and a step has their mean.
SparseOptimizer table_optimizer(const TrainArguments& arguments, const Rule& rule, std::int64_t batch) {
  const TrainArguments::Clicks& flags = arguments.clicks;
  const bool linear = arguments.model == "lr";
  const double sample = 1 / static_cast<double>(batch);
  const double adaptive_lr = rule.lr.value_or(linear ? 0.15 : 0.1);
  if (rule.name == "ftrl") {
    return FTRL{.lr = adaptive_lr,
                .beta = sample,
                .l1 = flags.l1.value_or(0) * sample,
                .l2 = flags.l2.value_or(0) * sample};
  }
  if (flags.l1 || flags.l2) fail("--l1 and --l2 need --optimizer ftrl or --table-optimizer ftrl");
  // Few lines of a batch have any one key, and in dlrm their gradients have passed through many layers.
  if (rule.name == "sgd") return SGD{.lr = rule.lr.value_or(linear ? 1 : std::min(0.1 / sample, 100.0))};
  if (rule.name == "adam") return Adam{.lr = rule.lr.value_or(linear ? 0.01 : 0.002)};
  return Adagrad{.lr = adaptive_lr, .initial_accumulator = (linear ? 1 : 0.1) * sample * sample};
}

Schedule schedule_of(const TrainArguments& arguments) {
  const Schedule::Decay decay = arguments.decay.value_or(Schedule::Decay::none);
  if (decay == Schedule::Decay::cosine && !arguments.steps)
    fail("--decay cosine needs --steps: a click log's length is not known beforehand");
  return {.warmup_steps = arguments.warmup_steps.value_or(0), .decay = decay};
}

struct Recipe {
  Optimizer dense;
  std::string table_rule;
  ClickModelOptions model;
  Schedule schedule;
  std::int64_t batch;
};

Recipe recipe_of(const TrainArguments& arguments) {
  const TrainArguments::Clicks& flags = arguments.clicks;
  if (arguments.model == "lr" && arguments.width)
    fail("--width does not apply to lr, which has one weight for each key");
  const Rules rules = rules_of(arguments);
  const std::int64_t batch = arguments.batch.value_or(256);
  // Apart, since GCC 12 destroys the members of a nested initializer twice if a later one throws.
  const Optimizer dense = dense_optimizer(arguments, rules.dense);
  const SparseOptimizer sparse = table_optimizer(arguments, rules.table, batch);
  const Schedule schedule = schedule_of(arguments);
  return {.dense = dense,
          .table_rule = rules.table.name,
          .model = {.table = {.width = arguments.width.value_or(16),
                              .optimizer = sparse,
                              .initial_range = 0.05,
                              .seed = arguments.seed,
                              .admit_at = flags.admit_at,
                              .max_age = flags.max_age,
                              .max_shard_bytes = flags.max_shard_bytes}},
          .schedule = schedule,
          .batch = batch};
}

std::string input_of(const ClickLog& log) {
  if (log.format == ClickLog::Format::libsvm) return R"("format": "libsvm", "hash": "none")";
  return fmt::format(R"json("format": "criteo", "numeric_columns": {}, "categorical_columns": {}, )json"
                     R"json("preprocessing": "sign(v) * log(1 + abs(v))", "hash": "splitmix64")json",
                     log.numeric_columns, log.categorical_columns);
}

std::string layers_of(const TrainArguments& arguments, const ClickLog& log, const ClickModelOptions& model) {
  if (arguments.model == "lr") return {};
  std::string top = fmt::format(R"("top": [{}], )", fmt::join(model.top, ", "));
  if (log.format == ClickLog::Format::libsvm) return top;
  return fmt::format(R"("bottom": [{}], {})", fmt::join(model.bottom, ", "), top);
}

/// A run resumes only with an equal one, so rates and limits stay out of it.
std::string config_of(const TrainArguments& arguments, const Recipe& recipe, const ClickLog& log,
                      const SparseOptions& table) {
  return fmt::format(
      R"({{"model": "{}", {}, "labels": ["0", "1"], {}"embedding": {{"width": {}, "optimizer": "{}", )"
      R"("initial_range": {}, "seed": {}, "folder": "tables/embedding.weight"}}}})",
      arguments.model, input_of(log), layers_of(arguments, log, recipe.model), table.width, recipe.table_rule,
      table.initial_range, table.seed);
}

std::string text_of(const ClickLog& log) {
  if (log.format == ClickLog::Format::libsvm) return "libsvm lines";
  return fmt::format("{} numeric and {} categorical columns", log.numeric_columns, log.categorical_columns);
}

Loss loss_of(const ClickModel& model, const Batch& batch) {
  const Tensor logits = model.logits(batch);
  const Tensor& labels = batch["y"];
  Loss loss = binary_cross_entropy_with_logits(logits, labels);
  loss.metrics["accuracy"] = mean(equal(logits > 0, labels));
  loss.predictions = {.scores = logits, .labels = labels};
  return loss;
}

Task load(const TrainArguments& arguments, const Recipe& recipe) {
  const ClickLog log = open_click_log(
      arguments.data(),
      {.validation = arguments.validation, .numeric_columns = arguments.clicks.numeric_columns});
  std::unique_ptr<ClickModel> model = make_click_model(arguments.model, log, recipe.model);
  ClickModel* const predictor = model.get();
  return {.name = arguments.model,
          .model = std::move(model),
          .loss = [predictor](const Batch& batch) { return loss_of(*predictor, batch); },
          .optimizer = recipe.dense,
          .schedule = recipe.schedule,
          .epochs = arguments.epochs.value_or(1),
          .batch = recipe.batch,
          .micro_batch = arguments.micro_batch.value_or(0),
          .clip_norm = arguments.clip_norm.value_or(0),
          .config = config_of(arguments, recipe, log, predictor->embedding().options()),
          .data_text = text_of(log),
          .fit = [log](Trainer& trainer, const FitOptions& options) { return trainer.fit(log, options); },
          .table = &predictor->embedding(),
          .validation_stream = log.test};
}

}  // namespace

TaskLoader plan_click_model(const TrainArguments& arguments) {
  return [recipe = recipe_of(arguments)](Communicator&, const TrainArguments& found) {
    return load(found, recipe);
  };
}

}  // namespace gradwire::cli
