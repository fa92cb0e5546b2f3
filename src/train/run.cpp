#include "train/run.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "cluster/job_config.hpp"
#include "collective/backstage.hpp"
#include "kernels/backend.hpp"
#include "nn/optimizer.hpp"
#include "train/schedule.hpp"
#include "train/setup/agreement.hpp"
#include "train/setup/precision.hpp"
#include "train/setup/reproducible_options.hpp"
#include "train/storage/records.hpp"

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
  if (options.strategy == Strategy::sharded && options.out.empty())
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

Communicator duplicate_of(Communicator& world) {
  Backstage::require_worker(world, "Trainer");
  return world.duplicate();
}

StepResult result_of(const StepOutcome& outcome, std::int64_t step, double lr) {
  Evaluation means = outcome.tally.means();
  return {.step = step,
          .samples = means.samples,
          .loss = means.loss,
          .metrics = std::move(means.metrics),
          .lr = lr,
          .skipped = outcome.skipped,
          .gradient_norm = outcome.gradient_norm,
          .stop_requested = outcome.stop};
}

}  // namespace

Run::Run(Communicator& world, const Module& model, const LossFunction& loss, const Optimizer& optimizer,
         TrainerOptions options)
    : world_(duplicate_of(world)),
      model_(model),
      optimizer_(optimizer),
      options_(std::move(options)),
      replica_(world_, failures_, checked_model(loss), loss, optimizer, options_) {
  if (world_.is_newcomer()) return;
  tracer_.open(failures_, options_);
  replica_.set_up();
  progress_ = recorder_.open().value_or(Progress{});
  replica_.spread_model(progress_.steps);
  replica_.tables().hand_over();
  has_state_ = true;
  if (options_.elastic && options_.strategy == Strategy::sharded) {
    save();  // there must be one to go back to
    recorder_.finish_writing();
  }
}

Run::~Run() {
  record_whole_steps();
  failures_.abandon();
}

Trainable Run::checked_model(const LossFunction& loss) {
  Trainable model{model_.parameters(), model_.buffers(), BagAccess::bags_of(model_)};
  const std::vector<NamedTensor>& parameters = model.parameters;
  if (!options_.device) options_.device = parameters.empty() ? Device::cpu() : parameters[0].tensor.device();
  if (options_.reproducible && options_.micro_batch == 0) options_.micro_batch = reproducible_micro_batch;
  require_agreement(world_, "Trainer", facts_of(parameters));
  require_agreement(world_, "Trainer", facts_of_buffers(model.buffers));
  require_agreement(world_, "Trainer", facts_of(model.bags));
  require_agreement(world_, "Trainer", facts_of(optimizer_, options_));
  failures_.guard("setting up", [&] {
    if (parameters.empty() && model.bags.empty()) fail("Trainer: the model has no parameters");
    if (!loss) fail("Trainer: the loss function is empty");
    gradwire::validate(optimizer_);
    validate(options_);
    require_reproducible(options_, model.bags);
    validate_elasticity(world_, options_, model);
    require_servers(world_, options_, model);
    kernels::backend_for(*options_.device);  // a GPU is checked on its first use
    if (world_.rank() == 0 && options_.out.empty() && (options_.resume || options_.checkpoint_every > 0)) {
      fail("Trainer: resume and checkpoint_every need a folder in `out`");
    }
  });
  failures_.settle();
  warn_of_precision();
  return model;
}

/// Once for the job, by the first rank that it concerns.
void Run::warn_of_precision() {
  const Statement first = first_statement(world_, precision_warning(options_.precision, *options_.device));
  if (first.rank == world_.rank())
    log(LogLevel::warning, "{} on {}", first.text, world_.describe(first.rank));
}

StepResult Run::step(const Batch& batch, const SamplePosition& position, const Schedule& schedule,
                     InEpoch in_epoch) {
  if (options_.elastic) look_for_workers();
  const Instant start = lap_start_ ? *lap_start_ : Clock::now();
  const double share = rate_share(schedule, progress_.steps);
  const StepOutcome outcome = replica_.step(batch, position, share);
  StepResult result{.step = progress_.steps, .stop_requested = outcome.stop};
  if (outcome.tally.samples > 0) {
    if (schedule.decay != Schedule::Decay::none && progress_.steps == schedule.total_steps) {
      log(LogLevel::warning, "the schedule has ended at step {}: from here the learning rate is zero",
          progress_.steps);
    }
    result = result_of(outcome, ++progress_.steps, optimizer_.lr() * share);
    lap_start_ = Clock::now();
    open_steps_.push_back({result.step, result.lr, in_epoch, progress_.position == 0, *lap_start_ - start});
    tracer_.note_step();
  }
  record_whole_steps();
  ++steps_taken_;
  if (options_.elastic) last_step_ = result;
  return result;
}

void Run::record_whole_steps() {
  for (const StepOutcome& outcome : replica_.take_whole_steps()) {
    if (open_steps_.empty()) return;  // the step threw after its status had come back
    const OpenStep step = open_steps_.front();
    open_steps_.pop_front();
    if (step.in_epoch == InEpoch::yes) {
      if (step.starts_epoch) progress_.epoch_tally = {};
      if (!outcome.skipped) progress_.epoch_tally += outcome.tally;
    }
    if (!recorder_.wants_rows()) continue;
    const StepResult result = result_of(outcome, step.step, step.lr);
    recorder_.append(step_row(result));
    recorder_.plot_step(result, outcome.tally, step.time);
  }
}

void Run::synchronize() {
  replica_.synchronize();
  record_whole_steps();
}

void Run::save() {
  synchronize();
  const TraceSpan span(Track::steps, "saving");
  recorder_.save(progress_);
  lap_start_.reset();
}

void Run::save_if_changed() {
  if (!recorder_.has_saved(progress_.steps)) save();
}

void Run::save_if_sound() {
  synchronize();
  if (!replica_.is_skipping()) save_if_changed();
}

void Run::save_if_due() {
  tracer_.write_if_complete();
  if (options_.checkpoint_every > 0 && progress_.steps % options_.checkpoint_every == 0) save_if_sound();
}

void Run::report(const std::string& row) {
  recorder_.append(row);
  recorder_.flush();
}

Evaluation Run::evaluate(Source data, std::int64_t batch, std::string_view curves) {
  Evaluation means = replica_.evaluate(data, batch);
  record_whole_steps();
  recorder_.plot_scores(curves, progress_.steps, means);
  lap_start_.reset();
  return means;
}

void Run::complete_curves() {
  recorder_.complete_curves();
  lap_start_.reset();
}

bool Run::agree_on_stop() {
  synchronize();
  const bool asks = replica_.wants_stop();
  int requests = asks ? 1 : 0;
  world_.allreduce(std::span{&requests, 1});
  if (asks) replica_.take_stop();
  return requests > 0;
}

}  // namespace gradwire::train
