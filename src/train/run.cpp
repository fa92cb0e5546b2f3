#include "train/run.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "kernels/backend.hpp"
#include "nn/optimizer.hpp"
#include "train/agreement.hpp"
#include "train/records.hpp"
#include "train/schedule.hpp"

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
  at_least("max_skipped_steps", options.max_skipped_steps, 1);
  format_config(options.config);
}

}  // namespace

Run::Run(Communicator& world, const Module& model, const LossFunction& loss, const Optimizer& optimizer,
         TrainerOptions options)
    : world_(world.duplicate()),
      model_(model),
      optimizer_(optimizer),
      options_(std::move(options)),
      replica_(world_, failures_, checked_parameters(loss), loss, optimizer, options_) {
  open_folder();
  replica_.spread_weights();
}

Run::~Run() { failures_.abandon(); }

std::vector<NamedTensor> Run::checked_parameters(const LossFunction& loss) {
  std::vector<NamedTensor> parameters = model_.parameters();
  if (!options_.device) options_.device = parameters.empty() ? Device::cpu() : parameters[0].tensor.device();
  require_agreement(world_, "Trainer", facts_of(parameters));
  require_agreement(world_, "Trainer", facts_of(optimizer_, options_));
  failures_.guard("setting up", [&] {
    if (parameters.empty()) fail("Trainer: the model has no parameters");
    if (!loss) fail("Trainer: the loss function is empty");
    gradwire::validate(optimizer_);
    validate(options_);
    kernels::backend_for(*options_.device);  // a GPU is checked on its first use
    if (world_.rank() == 0 && options_.out.empty() && (options_.resume || options_.checkpoint_every > 0)) {
      fail("Trainer: resume and checkpoint_every need a folder in `out`");
    }
  });
  failures_.settle();
  return parameters;
}

void Run::open_folder() {
  const std::vector<NamedTensor> optimizer_state = replica_.updater().collect_state();
  Texts resumed;
  failures_.guard("opening the run", [&] {
    if (world_.rank() != 0 || options_.out.empty()) return;
    folder_.emplace(options_.out, RunIdentity{std::string{name_of(optimizer_)}, options_.seed,
                                              format_config(options_.config)});
    if (const auto progress = folder_->open(options_.resume, {replica_.weights(), optimizer_state})) {
      resumed = {to_json(*progress)};
    }
  });
  failures_.settle();

  resumed = broadcast_texts(world_, resumed);
  if (resumed.empty()) return;
  progress_ = progress_from_json(resumed.front());
  replica_.updater().spread_state();
}

Run::Step Run::step(const Batch& batch, const SamplePosition& position, const Schedule& schedule) {
  const double lr = optimizer_.lr() * rate_share(schedule, progress_.steps);
  StepOutcome outcome = replica_.step(batch, position, lr, stop_);
  if (outcome.tally.samples == 0) return {{.step = progress_.steps, .stop_requested = outcome.stop}};

  if (schedule.decay != Schedule::Decay::none && progress_.steps == schedule.total_steps) {
    log(LogLevel::warning, "the schedule has ended at step {}: from here the learning rate is zero",
        progress_.steps);
  }
  Evaluation means = outcome.tally.means();
  StepResult result{.step = ++progress_.steps,
                    .samples = means.samples,
                    .loss = means.loss,
                    .metrics = std::move(means.metrics),
                    .lr = lr,
                    .skipped = outcome.skipped,
                    .gradient_norm = outcome.gradient_norm,
                    .stop_requested = outcome.stop};
  if (folder_) failures_.guard("writing metrics", [&] { folder_->metrics().append(step_row(result)); });
  return {std::move(result), std::move(outcome.tally)};
}

void Run::save() {
  const std::vector<NamedTensor> optimizer_state = replica_.updater().collect_state();
  failures_.guard("saving", [&] {
    if (folder_) folder_->save(model_, {replica_.weights(), optimizer_state}, progress_);
  });
  failures_.settle();
  saved_step_ = progress_.steps;
}

void Run::save_if_changed() {
  if (saved_step_ != progress_.steps) save();
}

void Run::save_if_sound() {
  if (!replica_.is_skipping()) save_if_changed();
}

void Run::save_if_due() {
  if (options_.checkpoint_every > 0 && progress_.steps % options_.checkpoint_every == 0) save_if_sound();
}

void Run::report(const std::string& row) {
  if (!folder_) return;
  failures_.guard("writing metrics", [&] {
    folder_->metrics().append(row);
    folder_->metrics().flush();
  });
}

bool Run::agree_on_stop() {
  int requests = stop_.exchange(false) ? 1 : 0;
  world_.allreduce(std::span{&requests, 1});
  return requests > 0;
}

}  // namespace gradwire::train
