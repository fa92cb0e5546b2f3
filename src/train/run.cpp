#include "train/run.hpp"

#include <utility>

#include "base/log.hpp"
#include "collective/backstage.hpp"
#include "train/schedule.hpp"
#include "train/setup/options.hpp"
#include "train/storage/records.hpp"

namespace gradwire::train {
namespace {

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
      optimizer_(optimizer),
      options_(with_defaults(std::move(options), model)),
      replica_(world_, failures_, Trainable(model), loss, optimizer, options_) {
  check_setup(world_, failures_, replica_.model(), loss, optimizer_, options_);
  if (world_.is_newcomer()) return;
  tracer_.open(failures_, options_);
  replica_.set_up();
  progress_ = recorder_.open().value_or(Progress{});
  replica_.spread_model(progress_.steps);
  replica_.tables().hand_over();
  has_state_ = true;
  if (rolls_back(options_)) {
    save();  // there must be one to go back to
    recorder_.finish_writing();
  }
}

Run::~Run() {
  record_whole_steps();
  failures_.abandon();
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
  is_save_overdue_ = false;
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
  if (tracer_.is_complete()) write_trace();
  const bool is_due = options_.checkpoint_every > 0 && progress_.steps % options_.checkpoint_every == 0;
  if (is_due || is_save_overdue_) save_if_sound();
}

void Run::write_trace() {
  if (!tracer_.has_news()) return;
  tracer_.write();
  lap_start_.reset();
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
