#include "cli/train_dense.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>
#include <utility>

#include <gradwire/ops.hpp>

#include "base/fail.hpp"
#include "base/storage.hpp"
#include "cli/train_flags.hpp"
#include "models/folders/config.hpp"
#include "train/setup/reproducible_options.hpp"

namespace gradwire::cli {
namespace {

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a - 1) / b + 1; }

Optimizer optimizer_of(const TrainArguments& arguments, const Defaults& defaults) {
  if (arguments.optimizer == "sgd") {
    return SGD{.lr = arguments.lr.value_or(defaults.sgd_lr),
               .momentum = arguments.momentum.value_or(0.9),
               .weight_decay = arguments.weight_decay.value_or(0)};
  }
  return AdamW{.lr = arguments.lr.value_or(defaults.adamw_lr),
               .weight_decay = arguments.weight_decay.value_or(defaults.weight_decay)};
}

Schedule schedule_of(const TrainArguments& arguments, const Defaults& defaults, std::int64_t epoch_steps) {
  const std::int64_t epochs = std::min(arguments.epochs.value_or(defaults.epochs),
                                       std::numeric_limits<std::int64_t>::max() / epoch_steps);
  const auto steps = static_cast<double>(arguments.steps.value_or(epochs * epoch_steps));
  const bool cosine = arguments.decay != Schedule::Decay::none;
  return {.warmup_steps = arguments.warmup_steps.value_or(
              cosine ? static_cast<std::int64_t>(defaults.warmup_share * steps) : 0),
          .decay = cosine ? Schedule::Decay::cosine : Schedule::Decay::none};
}

/// Divides a worker's share evenly, so that batch norm gets no last part of a sample or two.
std::int64_t even_parts(std::int64_t share, std::int64_t most) {
  return most == 0 ? 0 : divide_up(share, divide_up(share, most));
}

/// The workers must play no part in it. A quarter of the batch has work for four of them.
std::int64_t fixed_micro_batch(std::int64_t batch, const Defaults& defaults) {
  std::int64_t most =
      std::clamp(divide_up(batch, 4), defaults.least_micro_batch, train::reproducible_micro_batch);
  if (defaults.micro_batch > 0) most = std::min(most, defaults.micro_batch);
  return even_parts(batch, most);
}

/// A reproducible run's config also has what decides its bits unseen by the Trainer, so that a resume with
/// other flags is refused.
std::string config_of(const TrainArguments& arguments, const Problem& problem) {
  constexpr const char* key = "reproducible_run";
  auto json = nlohmann::json::parse(to_json(problem.config));
  json.erase(key);  // that of --init
  if (!arguments.reproducible) return json.dump();
  json[key] = {{"samples", problem.data.train->size()}, {"freeze", arguments.freeze}};
  if (problem.config.pictures) {
    const Augmentation& augmentation = arguments.pictures.augmentation;
    json[key]["augment"] = {
        {"crop", augmentation.crop}, {"flip", augmentation.flip}, {"mild", !arguments.init.empty()}};
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

ModelConfig starting_point(const TrainArguments& arguments) {
  if (arguments.init.empty()) return {.name = arguments.model};
  ModelConfig config = read_model_config(arguments.init);
  if (!arguments.model.empty() && arguments.model != config.name)
    fail("--model is {}, but {} holds {}. --init needs no --model", arguments.model, arguments.init,
         config.name);
  check_flags_for(config.name, arguments);
  return config;
}

std::vector<std::string> notes_on_fine_tuning(const TrainArguments& arguments, const ModelConfig& start,
                                              const Problem& problem) {
  if (arguments.init.empty()) return {};
  std::vector<std::string> notes{fmt::format("starting from the weights in {}", arguments.init)};
  if (!folders::is_classifier(start.name)) return notes;
  const std::int64_t classes = problem.config.classes;
  const folders::ClassMatch match = folders::match_classes(start, problem.config);
  if (match == folders::ClassMatch::none) {
    notes.push_back(fmt::format("new head: the data's {} {} not the model's {}", classes,
                                classes == 1 ? "class is" : "classes are", start.classes));
  } else if (match == folders::ClassMatch::by_position || !start.pictures) {
    notes.push_back(
        fmt::format("keeping the head by position: the {} classes have no names, and are as many as the {}",
                    start.pictures ? "model's" : "data's", start.pictures ? "data's" : "model's"));
  }
  return notes;
}

Problem pose(Communicator& world, const TrainArguments& arguments, const ModelConfig& start) {
  if (folders::is_tabular(start.name)) return pose_csv(arguments, start);
  if (folders::is_gpt(start.name)) return pose_next_token(arguments, start);
  return pose_classification(world, arguments, start);
}

Task load(Communicator& world, const TrainArguments& arguments) {
  const ModelConfig start = starting_point(arguments);
  if (world.rank() == 0) folders::require_no_other_companions(start, arguments.out);
  Problem problem = pose(world, arguments, start);
  problem.config.recompute = arguments.recompute;
  const auto& [config, data, data_text, defaults, notes, loss] = problem;

  Task task{.name = config.name, .optimizer = optimizer_of(arguments, defaults)};
  // This refuses a size beyond the limits before the model is allocated.
  task.config = config_of(arguments, problem);
  task.model = arguments.init.empty() ? make_model(config) : load_model(arguments.init, config);
  task.loss = [model = task.model.get(), loss_of = loss](const Batch& batch) {
    return loss_of(*model, batch);
  };
  task.epochs = arguments.epochs.value_or(defaults.epochs);
  task.batch = arguments.batch.value_or(defaults.batch);
  task.schedule = schedule_of(arguments, defaults, divide_up(data.train->size(), task.batch));
  task.micro_batch = arguments.micro_batch.value_or(
      arguments.reproducible ? fixed_micro_batch(task.batch, defaults)
                             : even_parts(divide_up(task.batch, world.size()), defaults.micro_batch));
  task.clip_norm = arguments.clip_norm.value_or(defaults.clip_norm);
  task.threads = defaults.threads;
  task.data_text = data_text;
  task.fit = [splits = data](Trainer& trainer, const FitOptions& options) {
    return trainer.fit(splits, options);
  };
  task.validation = data.test;
  task.description = config;
  task.notes = notes;
  if (!data.test && (!arguments.init.empty() || folders::is_tabular(config.name)))
    task.notes.emplace_back("there is no validation set; --val names one, or a fraction");
  task.notes_on_start = notes_on_fine_tuning(arguments, start, problem);
  return task;
}

}  // namespace

Loss loss_of_classes(const Tensor& logits, const Tensor& labels) {
  Loss loss = cross_entropy(logits, labels);
  loss.metrics["accuracy"] = accuracy(logits, labels);
  return loss;
}

Loss loss_of_classifier(const Module& model, const Batch& batch) {
  const Tensor logits = model(batch["x"]);
  if (logits.shape().axes() < 3) return loss_of_classes(logits, batch["y"]);
  // A GPT classifies each position, and all its samples are equally long.
  return loss_of_classes(reshape(logits, {-1, logits.shape()[-1]}), reshape(batch["y"], {-1}));
}

TaskLoader plan_dense_model(const TrainArguments& arguments) {
  if (storage::are_same(arguments.init, arguments.out)) {
    fail(
        "--init and --out are the same folder, and the run would replace the model that it starts from. "
        "Choose another --out");
  }
  return load;
}

}  // namespace gradwire::cli
