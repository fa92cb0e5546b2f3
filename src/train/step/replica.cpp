// One training step, from top to bottom.

#include "train/step/replica.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "accord/texts.hpp"
#include "base/log.hpp"
#include "base/timeline.hpp"
#include "kernels/cpu/fixed_division.hpp"
#include "tensor/objections.hpp"

namespace gradwire::train {

StepOutcome Replica::step(const Batch& batch, const SamplePosition& position, double rate_share) {
  const TraceSpan span(Track::steps, "step", static_cast<std::int64_t>(position.step) + 1);
  const ContextScope scope(settings(true));
  const DeviceScope on_device(device());
  const kernels::cpu::FixedDivision division(options_.reproducible);
  take_model_back();
  follow_frozen_set();
  if (reproducible_) reproducible_->begin(batch.size(), trainable_);

  GradientPass pass(*arenas_, *buckets_, *updater_, *tables_, peers_ ? &*peers_ : nullptr);
  try {
    Status own = compute(pass, batch, position);
    return window_ ? finish_apart(pass, std::move(own), position.step + 1, rate_share)
                   : finish_together(std::move(own), position.step + 1, rate_share);
  } catch (...) {
    buffers_->undo();
    throw;
  }
}

/// Leaves this rank's dense gradient where the updater wants it.
Status Replica::compute(GradientPass& pass, const Batch& batch, const SamplePosition& position) {
  finding_.clear();
  if (reproducible_) return reproducible_->run(loss_, batch, position.step);
  or_abort(world_, [&] { buffers_->begin(); });
  failures_.guard("the loss", [&] { pass.run(loss_, batch.to(device()), options_.micro_batch, position); });
  or_abort(world_, [&] { pass.send_rest(); });
  failures_.guard("the loss", [&] {
    pass.read_results();
    find_non_finite(pass);
  });
  if (failures_.failed()) forget_objections();

  const TracePhase phase("waiting for buckets");
  Status own{.tally = pass.tally(), .used = pass.used(), .non_finite = !finding_.empty()};
  if (!window_ && !own.non_finite)
    failures_.guard("sending the rows' gradients", [&] { own.pushed_bytes += tables_->stage(); });
  // A server may refuse one rank's request. If the job has failed instead, the next collective says so.
  failures_.attempt("sending the gradients", [&] { own.pushed_bytes += updater_->wait(); });
  return own;
}

void Replica::find_non_finite(const GradientPass& pass) {
  const auto note = [&](std::string_view what, const std::string& name) {
    finding_ = fmt::format("the {} '{}' is not finite on {}", what, name, world_.describe(world_.rank()));
  };
  if (pass.non_finite()) {
    note("gradient of", *pass.non_finite());
  } else if (const std::optional<std::string> buffer = buffers_->read()) {
    note("buffer", *buffer);
  }
}

StepOutcome Replica::finish_together(Status own, std::uint64_t step, double rate_share) {
  std::optional<TracePhase> phase(std::in_place, "waiting for all ranks");
  own.stop = wants_stop();
  own.failed = failures_.failed();
  own.newcomers = options_.elastic && world_.rank() == 0 && world_.newcomers() > 0;
  Status all = statuses_.combine(own);
  if (all.failed) failures_.settle();
  if (reproducible_) finding_ = reproducible_->add_up(all);

  StepOutcome outcome{.tally = all.tally, .skipped = all.non_finite, .stop = all.stop};
  if (all.non_finite) {
    skip_together(step);
  } else if (all.tally.samples > 0) {
    phase.emplace("optimizer");
    // Ranks that have seen all the statistics have the same running ones, and those are right.
    buffers_->keep(peers_ && peers_->is_behind() ? 0 : static_cast<double>(own.tally.samples));
    outcome.gradient_norm = update_together(all, step, rate_share);
  }
  if (own.stop) take_stop();  // only now, since a step that fails reports nothing
  note_whole_step(all, outcome.gradient_norm);
  return outcome;
}

void Replica::skip_together(std::uint64_t step) {
  is_skipping_ = true;
  buffers_->undo();
  const Statement first = first_statement(world_, finding_);
  if (const auto verdict = count_skip(step, first.text)) {
    if (first.rank == world_.rank()) throw Error(*verdict);
    throw PeerError(first.rank, *verdict);
  }
  log(LogLevel::warning, "step {} is skipped: {}", step, first.text);
  snapshots_->change(step, [] {});
}

/// Returns the norm of the mean gradient, if this step measures it.
std::optional<double> Replica::update_together(const Status& all, std::uint64_t step, double rate_share) {
  const double weight = all.tally.loss.weight;
  std::optional<double> norm;
  const auto change = [&] {
    if (weight > 0) {
      skipped_in_a_row_ = 0;
      warn_if_unused(all.used);
      // It may need other ranks, so it comes before anything changes.
      if (measures_norm(step)) norm = 1 / weight * norm_of_sum(all.used);
    }
    reproducible_ ? buffers_->take_mean(reproducible_->buffer_sums()) : buffers_->average(world_);
    buffers_->adopt();
    if (weight > 0) {
      apply({.used = all.used,
             .gradient_scale = 1 / weight * clipping_factor(norm),
             .rate_share = rate_share,
             .weight = weight});
    }
  };
  try {
    or_abort(world_, [&] { snapshots_->change(step, change); });
  } catch (const Error&) {
    if (!commitment_ || !commitment_->is_open) throw;
    interruption_ = std::current_exception();
  }
  return norm;
}

double Replica::norm_of_sum(const std::vector<bool>& used) {
  const double dense_squares = reproducible_ ? reproducible_->squares() : updater_->gradient_squares(used);
  return std::sqrt(dense_squares + tables_->gradient_squares(used));
}

void Replica::apply(const Update& update) {
  const bool updates_first = commitment_ && servers_ == nullptr;
  if (updates_first) updater_->update(update);  // no other rank could do it for this one
  if (commitment_) {
    commitment_ = {update, servers_ != nullptr ? servers_->round() : 0, tables_->marks(), true};
    world_.barrier();
  }
  Works rows = tables_->commit(update);
  if (!updates_first) updater_->update(update);
  rows.wait();
  if (commitment_) commitment_->is_open = false;
}

void Replica::throw_if_cut_short() {
  if (interruption_) std::rethrow_exception(std::exchange(interruption_, nullptr));
}

Context Replica::settings(bool recording) const {
  return {.threads = threads_,
          .tf32 = options_.tf32 ? options_.tf32 : context().tf32,
          .precision = options_.precision,
          .recording = recording};
}

/// An error's message, if that was one too many.
std::optional<std::string> Replica::count_skip(std::uint64_t step, const std::string& finding) {
  if (++skipped_in_a_row_ < options_.max_skipped_steps) return std::nullopt;
  return fmt::format(
      "step {}: {}, which makes {} such steps in a row. Check the data, or lower the learning rate", step,
      finding, skipped_in_a_row_);
}

/// It may take a pass over the gradients and a round trip, so without clipping few steps do. All ranks agree
/// on which.
bool Replica::measures_norm(std::uint64_t step) const {
  return options_.clip_norm > 0 || step == 1 || step % (step <= 100 ? 10 : 50) == 0;
}

double Replica::clipping_factor(std::optional<double> norm) const {
  if (!norm || options_.clip_norm == 0) return 1;
  constexpr double epsilon = 1e-6;  // as in torch.nn.utils.clip_grad_norm_
  return std::min(1.0, options_.clip_norm / (*norm + epsilon));
}

void Replica::warn_if_unused(const std::vector<bool>& used) {
  if (std::ranges::count(used, true) > 0 || std::exchange(warned_of_no_gradient_, true)) return;
  log(LogLevel::warning,
      "the loss depends on no trainable parameter of the model, so the step changes nothing");
}

void Replica::note_whole_step(const Status& all, std::optional<double> gradient_norm) {
  pushed_bytes_ += all.pushed_bytes;
  has_newcomers_ = all.newcomers;
  if (all.non_finite || all.tally.loss.weight > 0) is_skipping_ = all.non_finite;
  if (all.tally.samples > 0) whole_steps_.push_back({all.tally, all.non_finite, gradient_norm});
}

}  // namespace gradwire::train
