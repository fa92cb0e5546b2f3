#include "train/setup/options.hpp"

#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "cluster/job_config.hpp"
#include "collective/backstage.hpp"
#include "kernels/backend.hpp"
#include "nn/optimizer.hpp"
#include "tensor/context.hpp"
#include "train/setup/agreement.hpp"
#include "train/setup/precision.hpp"
#include "train/setup/reproducible_options.hpp"
#include "train/storage/records.hpp"
#include "train/strategies/status_window.hpp"

namespace gradwire::train {
namespace {

void validate(const TrainerOptions& options) {
  const auto at_least = [](const char* name, auto value, int least) {
    if (!(value >= least)) fail("Trainer: {} is {}, and must be at least {}", name, value, least);
  };
  at_least("warmup_steps", options.schedule.warmup_steps, 0);
  at_least("total_steps", options.schedule.total_steps.value_or(1), 1);
  at_least("clip_norm", options.clip_norm, 0);
  at_least("micro_batch", options.micro_batch, 0);
  at_least("threads", options.threads, 0);
  if (options.threads > most_threads)
    fail("Trainer: threads is {}, and must be at most {}", options.threads, most_threads);
  at_least("checkpoint_every", options.checkpoint_every, 0);
  at_least("kept_checkpoints", options.kept_checkpoints, 1);
  at_least("max_skipped_steps", options.max_skipped_steps, 1);
  at_least("staleness", options.staleness, 0);
  if (options.staleness > max_staleness && options.staleness != unbounded_staleness) {
    fail("Trainer: staleness is {}, and must be at most {} or unbounded", options.staleness, max_staleness);
  }
  if (options.strategy > Strategy::sharded)
    fail("Trainer: {} is not a Strategy", static_cast<int>(options.strategy));
  if (options.staleness > 0 && options.strategy != Strategy::ps)
    fail("Trainer: staleness needs the strategy ps");
  if (options.compression > Compression::int8)
    fail("Trainer: {} is not a Compression", static_cast<int>(options.compression));
  if (options.compression != Compression::none && options.strategy != Strategy::allreduce)
    fail("Trainer: compression needs the strategy allreduce, since {} gradients in fp32 alone",
         options.strategy == Strategy::ps ? "servers take" : "the strategy sharded sends");
  train::validate("Trainer", options.precision);
  if (options.balance && options.staleness > 0)
    fail("Trainer: balance cannot go with staleness, where a small share would count as much as a large one");
  if (options.sync_batch_norm && options.staleness > 0)
    fail(
        "Trainer: sync_batch_norm makes the ranks wait for each other at every layer, so it cannot go with "
        "staleness");
  format_config(options.config);
}

void require_servers(const Communicator& world, const TrainerOptions& options, const Trainable& model) {
  constexpr std::string_view advice = "and this job has none. Start it with `gradwire run --servers S`";
  if (world.servers() > 0) return;
  if (options.strategy == Strategy::ps) fail("Trainer: the strategy ps needs parameter servers, {}", advice);
  if (world.size() > 1 && !model.bags.empty()) {
    fail("Trainer: {} workers need parameter servers to share the table '{}', {}", world.size(),
         model.bags.front().name, advice);
  }
}

void validate_elasticity(const Communicator& world, const TrainerOptions& options, const Trainable& model) {
  if (options.min_workers < 1)
    fail("Trainer: min_workers is {}, and must be at least 1", options.min_workers);
  if (!options.elastic) {
    if (options.min_workers > 1) fail("Trainer: min_workers needs elastic");
    if (world.is_newcomer())
      fail("Trainer: this process has found its job running, and only an elastic Trainer joins");
    return;
  }
  const Roster& roster = Backstage::roster(world);
  if (!Backstage::config(world).elastic)
    fail("Trainer: elastic needs a communicator that has connected with elastic");
  if (world.size() != roster.workers())
    fail("Trainer: elastic needs all of the job's workers, and this communicator has {} of {}", world.size(),
         roster.workers());
  if (roster.size() > most_seats)
    fail("Trainer: elastic is for jobs of at most {} processes, and this has {}", most_seats, roster.size());
  if (world.size() < options.min_workers && !world.is_newcomer())
    fail("Trainer: min_workers is {}, and the job starts with {}", options.min_workers, world.size());
  if (rolls_back(options) && options.out.empty())
    fail(
        "Trainer: the strategy sharded recovers from checkpoints, so with elastic it needs a folder in "
        "`out`");
  if (options.staleness > 0) {
    fail(
        "Trainer: elastic cannot go with staleness, where a lost worker's updates may be half applied or "
        "missing, and nobody could repeat them");
  }
  for (const auto& [name, bag] : model.bags) {
    if (world.servers() == 0)
      fail(
          "Trainer: with elastic, the table '{}' needs parameter servers. Start the job with `gradwire run "
          "--servers S`",
          name);
    if (bag->table) {
      fail(
          "Trainer: an elastic Trainer makes its own tables, and '{}' has one already. Give it a new model, "
          "and resume from a checkpoint",
          name);
    }
  }
}

/// Once for the job, by the first rank that it concerns.
void warn_of_precision(Communicator& world, const TrainerOptions& options) {
  const Statement first = first_statement(world, precision_warning(options.precision, *options.device));
  if (first.rank == world.rank()) log(LogLevel::warning, "{} on {}", first.text, world.describe(first.rank));
}

}  // namespace

TrainerOptions with_defaults(TrainerOptions options, const Module& model) {
  if (!options.device) {
    const std::vector<NamedTensor> parameters = model.parameters();
    options.device = parameters.empty() ? Device::cpu() : parameters[0].tensor.device();
  }
  if (options.reproducible && options.micro_batch == 0) options.micro_batch = reproducible_micro_batch;
  return options;
}

void check_setup(Communicator& world, FailureRelay& failures, const Trainable& model,
                 const LossFunction& loss, const Optimizer& optimizer, const TrainerOptions& options) {
  require_same_setup(world, model, optimizer, options, Occasion::start);
  failures.guard("setting up", [&] {
    if (model.parameters.empty() && model.bags.empty()) fail("Trainer: the model has no parameters");
    if (!loss) fail("Trainer: the loss function is empty");
    gradwire::validate(optimizer);
    validate(options);
    require_reproducible(options, model.bags);
    validate_elasticity(world, options, model);
    require_servers(world, options, model);
    kernels::backend_for(*options.device);  // a GPU is checked on its first use
    if (world.rank() == 0 && options.out.empty() && (options.resume || options.checkpoint_every > 0))
      fail("Trainer: resume and checkpoint_every need a folder in `out`");
  });
  failures.settle();
  warn_of_precision(world, options);
}

}  // namespace gradwire::train
