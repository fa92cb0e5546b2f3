#include "cli/train_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <numeric>

#include <gradwire/gradwire.hpp>

#include "base/fail.hpp"
#include "base/gpu.hpp"
#include "cli/train_progress.hpp"
#include "cli/train_signals.hpp"
#include "data/order.hpp"

namespace gradwire::cli {
namespace {

struct Task {
  DataSplits data;
  std::unique_ptr<Module> model;
};

/// What fails here may fail on this rank alone, and there is no Trainer yet to tell the others.
Task load_task(Communicator& world, const TrainArguments& arguments) {
  try {
    Task task{.data = open_dataset(arguments.data)};
    if (task.data.classes == 0) {
      fail("{} is a classifier, and the targets in {} are not integer labels", arguments.model,
           arguments.data);
    }
    set_seed(arguments.seed);
    task.model = make_model(arguments.model, {.input = task.data.input, .classes = task.data.classes});
    for (const std::string& pattern : arguments.freeze) task.model->freeze(pattern);
    if (std::ranges::none_of(task.model->parameters(), &Tensor::requires_grad, &NamedTensor::tensor)) {
      fail("--freeze leaves no parameter to train");
    }
    return task;
  } catch (const std::exception& error) {
    if (world.size() == 1) throw;
    world.abort(error.what());
    fail<Error>("{}: {}", world.describe(world.rank()), error.what());
  }
}

Optimizer optimizer_of(const TrainArguments& arguments) {
  if (arguments.optimizer == "sgd") {
    return SGD{.lr = arguments.lr.value_or(0.05),
               .momentum = arguments.momentum.value_or(0.9),
               .weight_decay = arguments.weight_decay.value_or(0)};
  }
  if (arguments.momentum) fail("--momentum applies to --optimizer sgd alone");
  return AdamW{.lr = arguments.lr.value_or(5e-3), .weight_decay = arguments.weight_decay.value_or(0.05)};
}

Schedule schedule_of(const TrainArguments& arguments, const Dataset& train) {
  const std::int64_t epoch_steps = steps_per_epoch(train.size(), arguments.batch);
  const std::int64_t epochs =
      std::min(arguments.epochs, std::numeric_limits<std::int64_t>::max() / epoch_steps);
  const std::int64_t steps = arguments.steps.value_or(epochs * epoch_steps);
  constexpr double warmup_share = 0.3;
  const bool cosine = arguments.schedule == "cosine";
  return {.warmup_steps = arguments.warmup.value_or(
              cosine ? static_cast<std::int64_t>(warmup_share * static_cast<double>(steps)) : 0),
          .decay = cosine ? Schedule::Decay::cosine : Schedule::Decay::none};
}

/// All that is needed to use the weights. These data sets have no names for their labels, only numbers.
std::string config_of(const TrainArguments& arguments, const DataSplits& data) {
  std::vector<std::int64_t> labels(data.classes);
  std::iota(labels.begin(), labels.end(), 0);
  const auto [scale, mean, deviation] = data.preprocessing;
  return fmt::format(R"({{"model": "{}", "input": {}, "labels": ["{}"], )"
                     R"("preprocessing": {{"scale": {}, "mean": {}, "deviation": {}}}}})",
                     arguments.model, to_string(data.input), fmt::join(labels, R"(", ")"), scale, mean,
                     deviation);
}

TrainerOptions options_of(const TrainArguments& arguments, const DataSplits& data, Device device) {
  return {.out = arguments.out,
          .resume = arguments.resume,
          .schedule = schedule_of(arguments, *data.train),
          .clip_norm = arguments.clip,
          .micro_batch = arguments.micro_batch,
          .seed = arguments.seed,
          .threads = arguments.threads,
          .checkpoint_every = arguments.checkpoint_every,
          .config = config_of(arguments, data),
          .device = device,
          .tf32 = arguments.tf32};
}

Loss classification_loss(const Module& model, const Batch& batch) {
  const Tensor logits = model(batch["x"]);
  Loss loss = cross_entropy(logits, batch["y"]);
  loss.metrics["accuracy"] = accuracy(logits, batch["y"]);
  return loss;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string means_of(const Trainer& trainer) {
  if (trainer.device().is_cpu()) return counted(trainer.threads(), "thread");
  return fmt::format("one GPU (here {}, {})", to_string(trainer.device()),
                     gpu_of(trainer.device()).info().name);
}

FitResult fit(Communicator& world, Trainer& trainer, const TrainArguments& arguments, const DataSplits& data,
              const std::string& why_cpu) {
  const StopOnSignal signals(trainer);
  FitOptions options{.epochs = arguments.epochs, .batch = arguments.batch, .steps = arguments.steps};
  if (world.rank() != 0) return trainer.fit(data, options);

  ProgressDisplay display;
  display.print(fmt::format("training {} on {} with {} of {}", arguments.model,
                            counted(data.train->size(), "sample"), counted(world.size(), "worker"),
                            means_of(trainer)));
  if (!why_cpu.empty()) display.print(fmt::format("using the CPU: {}", why_cpu));
  if (trainer.steps() > 0) display.print(fmt::format("resuming after step {}", trainer.steps()));
  if (trainer.steps() == 0 && arguments.resume)
    display.print("no step to resume from: starting at the first");
  options.on_step = [&](const StepResult& step) { display.on_step(step); };
  options.on_epoch = [&](const EpochResult& epoch) { display.on_epoch(epoch); };
  FitResult result = trainer.fit(data, options);
  display.print(result.stopped
                    ? fmt::format("stopped after step {} and saved to {}; --resume goes on from there",
                                  result.steps, arguments.out)
                    : fmt::format("saved to {}", arguments.out));
  return result;
}

std::string json_number(double value) { return std::isfinite(value) ? fmt::to_string(value) : "null"; }

void print_summary(const Communicator& world, const Trainer& trainer, const FitResult& result) {
  fmt::print(R"({{"steps": {}, "loss": {}, "test_accuracy": {}, "samples_per_s": {:.1f}, "workers": {}, )"
             R"("transport": "{}", "device": "{}", "stopped": {}}})"
             "\n",
             result.steps, json_number(result.loss),
             result.test ? json_number(result.test->metrics.at("accuracy")) : "null", result.samples_per_s,
             world.size(), trainer.transport(), trainer.device().is_cpu() ? "cpu" : "cuda", result.stopped);
  if (std::fflush(stdout) != 0)
    fail<IoError>("the run is saved, but its summary cannot be written to standard output");
}

}  // namespace

int run_training(const TrainArguments& arguments) {
  catch_stop_signals();
  const Optimizer optimizer = optimizer_of(arguments);
  Communicator world = Communicator::connect();
  const auto [device, why_cpu] = choose_device(world, arguments.device);
  const Task task = load_task(world, arguments);
  const auto loss = [&](const Batch& batch) { return classification_loss(*task.model, batch); };
  Trainer trainer(world, *task.model, loss, optimizer, options_of(arguments, task.data, device));

  const FitResult result = fit(world, trainer, arguments, task.data, why_cpu);
  if (world.rank() == 0) print_summary(world, trainer, result);
  return result.stopped ? stopped_status() : EXIT_SUCCESS;
}

}  // namespace gradwire::cli
