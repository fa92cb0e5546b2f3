#include "cli/train_job.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <gradwire/gradwire.hpp>

#include "accord/failure_relay.hpp"
#include "base/counted.hpp"
#include "base/fail.hpp"
#include "base/gpu.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/storage.hpp"
#include "cli/signals.hpp"
#include "cli/train_progress.hpp"
#include "cli/xlearning.hpp"
#include "cli/xlearning_inputs.hpp"
#include "cluster/job_config.hpp"
#include "collective/backstage.hpp"
#include "models/folders/config.hpp"
#include "train/elastic/latecomer.hpp"

namespace gradwire::cli {
namespace {

void freeze(const Task& task, const std::vector<std::string>& patterns) {
  bool table_learns = task.table != nullptr;
  for (const std::string& pattern : patterns) {
    task.model->freeze(pattern);
    if (fnmatch(pattern.c_str(), "embedding.weight", 0) == 0) table_learns = false;
  }
  if (!table_learns &&
      std::ranges::none_of(task.model->parameters(), &Tensor::requires_grad, &NamedTensor::tensor))
    fail("--freeze leaves no parameter to train");
}

TrainArguments with_whole_inputs(Communicator& world, TrainArguments arguments) {
  arguments.init = whole_input(world, arguments.init);
  for (std::string& path : arguments.data_paths) path = whole_input(world, path);
  arguments.validation.path = whole_input(world, arguments.validation.path);
  return arguments;
}

/// What fails here may fail on this rank alone, and there is no Trainer yet to tell the others.
Task load_task(Communicator& world, const TrainArguments& arguments, const TaskLoader& load) {
  try {
    set_seed(arguments.seed);
    Task task = load(world, arguments);
    freeze(task, arguments.freeze);
    return task;
  } catch (const PeerError&) {
    throw;
  } catch (const std::exception& error) {
    if (world.size() + world.servers() == 1) throw;
    world.abort(error.what());
    fail<Error>("{}: {}", world.describe(world.rank()), error.what());
  }
}

std::string device_wanted(const TrainArguments& arguments) {
  return arguments.reproducible && arguments.device == "auto" ? "cpu" : arguments.device;
}

Strategy strategy_of(const TrainArguments& arguments, const Communicator& world) {
  if (arguments.strategy) return *arguments.strategy;
  if (arguments.compression != Compression::none) return Strategy::allreduce;
  return world.servers() > 0 || arguments.staleness ? Strategy::ps : Strategy::allreduce;
}

TrainerOptions options_of(const TrainArguments& arguments, const Communicator& world, const Task& task,
                          Device device) {
  return {.out = arguments.out,
          .resume = arguments.resume,
          .checkpoint_every = arguments.checkpoint_every,
          .kept_checkpoints = arguments.kept_checkpoints,
          .config = task.config,
          .schedule = task.schedule,
          .clip_norm = task.clip_norm,
          .micro_batch = task.micro_batch,
          .seed = arguments.seed,
          .sync_batch_norm = arguments.sync_batch_norm,
          .threads = arguments.threads > 0 ? arguments.threads : task.threads,
          .device = device,
          .precision = arguments.precision,
          .tf32 = arguments.tf32,
          .strategy = strategy_of(arguments, world),
          .staleness = arguments.staleness.value_or(0),
          .compression = arguments.compression,
          .elastic = arguments.elastic,
          .min_workers = arguments.min_workers,
          .reproducible = arguments.reproducible,
          .balance = arguments.balance,
          .tensorboard = arguments.tensorboard,
          .trace = arguments.trace,
          .trace_steps = arguments.trace_steps};
}

/// Once the Trainer has accepted the folder, and before its first checkpoint, which is of no use without
/// them.
void save_companions(Communicator& world, const TrainArguments& arguments, const Task& task) {
  FailureRelay failures(world);
  if (world.rank() == 0 && task.description)
    failures.guard("saving", [&] { folders::write_companions(*task.description, arguments.out); });
  try {
    failures.settle();
  } catch (const PeerLost&) {
    if (!arguments.elastic) throw;  // otherwise the Trainer's next call finds out, and regroups
  }
}

std::string means_of(const Communicator& world, const Trainer& trainer) {
  const std::string each = trainer.device().is_cpu()
                               ? counted(trainer.threads(), "thread")
                               : fmt::format("one GPU (here {}, {})", to_string(trainer.device()),
                                             gpu_of(trainer.device()).info().name);
  const std::string servers = world.servers() > 0 ? " and " + counted(world.servers(), "server") : "";
  return fmt::format("{} of {}{}", counted(world.size(), "worker"), each, servers);
}

struct Outcome {
  /// Of the weights that fine-tuning starts from.
  std::optional<Evaluation> before;
  FitResult result;
};

std::optional<Evaluation> validate_first(Trainer& trainer, const TrainArguments& arguments,
                                         const Task& task) {
  if (arguments.init.empty() || !task.validation || trainer.steps() > 0) return std::nullopt;
  try {
    return trainer.evaluate(*task.validation, {.batch = task.batch});
  } catch (const Regrouped&) {
    return std::nullopt;
  }
}

void print_start(const ProgressDisplay& display, const Communicator& world, const Trainer& trainer,
                 const TrainArguments& arguments, const Task& task, const std::string& why_cpu) {
  display.print(
      fmt::format("training {} on {} with {}", task.name, task.data_text, means_of(world, trainer)));
  // The log has it already, and gradwire run was told where to meet by the very user who reads this.
  const JobConfig& job = Backstage::config(world);
  if (!job.launcher.empty() && !log_enabled(LogLevel::info) && !environment(name_of(Setting::launcher)))
    display.print(job.summary());
  if (!why_cpu.empty()) display.print(fmt::format("using the CPU: {}", why_cpu));
  for (const std::string& note : task.notes) display.print(note);
  if (trainer.steps() > 0) {
    display.print(fmt::format("resuming after step {}", trainer.steps()));
  } else {
    if (arguments.resume) display.print("no step to resume from: starting at the first");
    for (const std::string& note : task.notes_on_start) display.print(note);
  }
}

FitResult fit_to_the_end(Trainer& trainer, const Task& task, const FitOptions& options) {
  while (true) {
    try {
      return task.fit(trainer, options);
    } catch (const Regrouped&) {
      continue;  // some rank was still validating
    }
  }
}

/// A small CSV file gets many epochs by default, whose lines would push how it was read off the screen.
bool is_worth_a_line(const EpochResult& epoch, const TrainArguments& arguments, const Task& task) {
  constexpr std::int64_t most_lines = 10;
  if (arguments.epochs || arguments.steps) return true;
  return (task.epochs - epoch.epoch) % ((task.epochs - 1) / most_lines + 1) == 0;
}

/// In an elastic job any worker may become rank 0, which alone prints.
Outcome fit(Communicator& world, Trainer& trainer, const TrainArguments& arguments, const Task& task,
            const std::string& why_cpu) {
  const StopOnSignal signals(trainer);
  const bool is_founder = world.era() == 0;
  std::optional<ProgressDisplay> display;
  const auto leads = [&] {
    if (world.rank() == 0 && !display) display.emplace(arguments.staleness > 0 ? world.size() : 1);
    return display.has_value();
  };

  if (is_founder && leads()) print_start(*display, world, trainer, arguments, task, why_cpu);
  const std::optional<Evaluation> before =
      is_founder ? validate_first(trainer, arguments, task) : std::nullopt;
  if (before && leads()) display->print("before fine-tuning: validation " + summary(*before));

  ProgressReporter reporter;
  FitOptions options{.epochs = task.epochs, .batch = task.batch, .steps = arguments.steps};
  options.on_step = [&, era = world.era()](const StepResult& step) mutable {
    if (step.last_step)
      reporter.report(static_cast<double>(step.step) / static_cast<double>(*step.last_step));
    const bool has_regrouped = std::exchange(era, world.era()) != world.era();
    if (!leads()) return;
    if (has_regrouped) display->print(fmt::format("step {} with {}", step.step, means_of(world, trainer)));
    display->on_step(step);
  };
  options.on_epoch = [&](const EpochResult& epoch) {
    // A click log's length is unknown.
    if (!arguments.steps && task.table != nullptr)
      reporter.report(static_cast<double>(epoch.epoch) / static_cast<double>(task.epochs));
    if (!leads() || !is_worth_a_line(epoch, arguments, task)) return;
    display->on_epoch(epoch, task.validation ? "validation" : "test");
    if (task.table != nullptr) display->on_table(task.table->counts());
  };
  const FitResult result = fit_to_the_end(trainer, task, options);
  if (!result.stopped) reporter.report(1);
  if (!leads()) return {before, result};

  // The first rank 0 may have had a folder on another host.
  if (world.era() > 0 && task.description) folders::write_companions(*task.description, arguments.out);
  if (arguments.steps && task.validation && result.test)
    display->print(fmt::format("after step {}: validation {}", result.steps, summary(*result.test)));
  display->on_usage(result.usage);
  display->print(result.stopped
                     ? fmt::format("stopped after step {} and saved to {}; --resume goes on from there",
                                   result.steps, arguments.out)
                     : fmt::format("saved to {}", arguments.out));
  return {before, result};
}

std::string json_number(double value) { return std::isfinite(value) ? fmt::to_string(value) : "null"; }

/// The same keys for every model, with null for a score that it does not have.
std::string test_scores(const Outcome& outcome) {
  const std::optional<Evaluation>& test = outcome.result.test;
  const auto metric = [&](const std::string& name) {
    return test && test->metrics.contains(name) ? test->metrics.at(name) : std::nan("");
  };
  const auto loss = [](const std::optional<Evaluation>& means) {
    return means ? json_number(means->loss) : "null";
  };
  return fmt::format(R"("test_loss": {}, "test_accuracy": {}, "test_auc": {}, "test_rmse": {}, )"
                     R"("test_r2": {}, "initial_test_loss": {})",
                     loss(test), json_number(metric("accuracy")), json_number(metric("auc")),
                     json_number(std::sqrt(metric("mse"))), json_number(metric("r2")), loss(outcome.before));
}

void print_summary(const Communicator& world, const Trainer& trainer, const Outcome& outcome) {
  const FitResult& result = outcome.result;
  fmt::print(R"({{"steps": {}, "loss": {}, {}, "samples_per_s": {:.1f}, "workers": {}, "servers": {}, )"
             R"("pushed_bytes": {}, "transport": "{}", "device": "{}", "stopped": {}}})"
             "\n",
             result.steps, json_number(result.loss), test_scores(outcome), result.samples_per_s, world.size(),
             world.servers(), trainer.pushed_bytes(), trainer.transport(),
             trainer.device().is_cpu() ? "cpu" : "cuda", result.stopped);
  if (std::fflush(stdout) != 0)
    fail<IoError>("the run is saved, but its summary cannot be written to standard output");
}

bool lacks_files(const std::string& path) {
  return storage::is_folder(path) ? storage::list_folder(path).empty() : !storage::exists(path);
}

void require_shared_paths(const TrainArguments& arguments) {
  if (is_private_to_container(arguments.out))
    fail("the evaluator cannot see the workers' {}. Give --out a URL on HDFS", arguments.out);
  std::vector<std::string> paths = arguments.data_paths;
  paths.insert(paths.end(), {arguments.init, arguments.validation.path.string()});
  for (const std::string& path : paths) {
    if (is_private_to_container(path) && lacks_files(path))
      fail("XLearning deals an evaluator no input. In place of the alias {}, give its URL on HDFS", path);
  }
}

/// It reads the training set too, which decides the classes and the preprocessing.
int run_evaluator(const TrainArguments& arguments, const TaskLoader& load) {
  require_shared_paths(arguments);
  Communicator alone = Communicator::connect({.size = 1});
  const Device device = choose_device(alone, device_wanted(arguments)).device;
  const Task task = load_task(alone, arguments, load);
  if (!task.validation && !task.validation_stream)
    fail("this process is an evaluator, and {} has no validation set. Give --val", arguments.data());

  const ProgressDisplay display(1);
  display.print(fmt::format("scoring the checkpoints in {}", arguments.out));
  ScoreOptions options{.batch = task.micro_batch > 0 ? std::min(task.micro_batch, task.batch) : task.batch,
                       .config = task.config,
                       .threads = arguments.threads,
                       .device = device,
                       .precision = arguments.precision};
  options.on_score = [&](std::int64_t step, const Evaluation& means) {
    display.print(fmt::format("step {}: validation {}", step, summary(means)));
  };
  if (task.validation) {
    score_checkpoints(arguments.out, *task.model, task.loss, *task.validation, options);
  } else {
    score_checkpoints(arguments.out, *task.model, task.loss, *task.validation_stream, options);
  }
  display.print("the run has ended");
  return EXIT_SUCCESS;
}

int take_part(const ConnectOptions& options, const TrainArguments& given, const TaskLoader& load) {
  Communicator world = Communicator::connect(options);
  if (world.role() == Role::server) {
    ignore_stop_signals();
    return serve(world);
  }
  if (world.role() == Role::evaluator) return run_evaluator(given, load);
  refuse_lone_workers(world.size());
  const TrainArguments arguments = with_whole_inputs(world, given);
  const auto [device, why_cpu] = choose_device(world, device_wanted(arguments));
  const Task task = load_task(world, arguments, load);
  Trainer trainer(world, *task.model, task.loss, task.optimizer, options_of(arguments, world, task, device));
  if (world.era() == 0) save_companions(world, arguments, task);

  const Outcome outcome = fit(world, trainer, arguments, task, why_cpu);
  if (world.rank() == 0) print_summary(world, trainer, outcome);
  return outcome.result.stopped ? stopped_status() : EXIT_SUCCESS;
}

}  // namespace

int run_training(const TrainArguments& given, const TaskLoader& load) {
  catch_stop_signals();
  const ConnectOptions options{.replicas = given.replicas, .elastic = given.elastic};
  // An elastic job may finish before a replacement comes, or while that waits to be taken in.
  const auto is_too_late = [&] {
    return given.elastic && train::has_come_too_late(given.out) &&
           JobConfig::from(options).part == Part::member;
  };
  try {
    if (!is_too_late()) return take_part(options, given, load);
  } catch (const Error&) {
    if (!is_too_late()) throw;
  }
  log(LogLevel::warning, "the job has finished without this process, and is saved to {}", given.out);
  return EXIT_SUCCESS;
}

}  // namespace gradwire::cli
