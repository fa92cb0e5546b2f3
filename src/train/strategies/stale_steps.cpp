// A Replica's steps with staleness, in which each rank's gradient is an update of its own.
//
// A rank sends a step's status when its update has ended. Before step t it waits for all ranks' status of
// step t - staleness - 1, and then pulls. That is the whole bound.
//
// Each rank's buffers go their own way until the ranks meet. A status carries them, so the mean is known by
// then.

#include <cmath>

#include "base/log.hpp"
#include "base/timeline.hpp"
#include "train/step/replica.hpp"

namespace gradwire::train {
namespace {

std::optional<double> mean_norm(const Status& all) {
  return all.gradient_norms.weight > 0 ? std::optional(all.gradient_norms.mean()) : std::nullopt;
}

}  // namespace

StepOutcome Replica::finish_apart(const GradientPass& pass, Status own, std::uint64_t step,
                                  double rate_share) {
  std::optional<TracePhase> phase(std::in_place, "optimizer");
  StepOutcome outcome{.tally = own.tally, .skipped = own.non_finite};
  failures_.guard("the update", [&] {
    if (own.non_finite) {
      if (const auto verdict = count_skip(step, finding_)) throw Error(*verdict);
      log(LogLevel::warning, "one rank's update of step {} is skipped: {}", step, finding_);
    } else if (own.tally.loss.weight > 0) {
      skipped_in_a_row_ = 0;
      outcome.gradient_norm = update_apart(pass, own, step, rate_share);
    }
  });
  if (own.non_finite || failures_.failed()) {
    or_abort(world_, [&] { buffers_->undo(); });
  } else {
    buffers_->keep(static_cast<double>(own.tally.samples));
  }
  own.buffers = buffers_->terms();
  own.used.clear();
  own.stop = take_stop();
  own.failed = failures_.failed();
  is_apart_ = true;
  phase.emplace("waiting for all ranks");
  std::optional<Status> all = window_->post(std::move(own));
  tables_->set_clocks(!all || all->tally.samples > 0);

  if (all && all->waiting == world_.size()) {
    window_->complete();
    all = window_->take_latest();  // which does not count if the step throws
    meet(all->failed || all->tally.samples == 0 ? std::nullopt : std::optional<std::int64_t>(step), &*all);
    note_whole_step(*all, mean_norm(*all));
    outcome.stop = window_->take_stop();
  } else {
    catch_up(step);
  }
  if (outcome.tally.samples > 0) return outcome;
  return {.tally = all->tally, .skipped = all->non_finite, .stop = outcome.stop};
}

/// The ranks' updates of a step are to add up to about the one that they would make together.
std::optional<double> Replica::update_apart(const GradientPass& pass, Status& own, std::uint64_t step,
                                            double rate_share) {
  warn_if_unused(own.used);
  double scale = 1 / own.tally.loss.weight;
  std::optional<double> norm;
  if (measures_norm(step)) {
    norm = scale * std::sqrt(pass.squares());
    own.gradient_norms = {*norm, 1};
    scale *= clipping_factor(norm);
  }
  const double ranks = world_.size();
  // Most rows get one rank's update only, and it must be as long as in a synchronous step. They go first,
  // since a server may have no room for them.
  own.pushed_bytes += tables_->push({.gradient_scale = scale / ranks, .rate_share = rate_share});
  // A dense weight gets every rank's, and Adam would undo a smaller gradient.
  servers_->commit({.used = own.used, .gradient_scale = scale, .rate_share = rate_share / ranks});
  return norm;
}

/// `step` is this rank's, if it has a new one. `latest` is a status that has been taken from the window.
void Replica::catch_up(std::optional<std::int64_t> step, const Status* latest) {
  const TracePhase phase("pulling the weights");
  std::optional<Status> newest;
  while (std::optional<Status> all = window_->take_oldest()) {
    note_whole_step(*all, mean_norm(*all));
    newest = std::move(all);
  }
  if (latest == nullptr && newest) latest = &*newest;
  const auto update = [&] {
    servers_->pull(trainable_);
    if (latest != nullptr) buffers_->take_mean(latest->buffers);
    if (!is_apart_) buffers_->adopt();
  };
  or_abort(world_, [&] { snapshots_->change(step, update); });
}

/// All ranks' updates have ended.
void Replica::meet(std::optional<std::int64_t> step, const Status* latest) {
  is_apart_ = false;
  catch_up(step, latest);
  failures_.settle();  // which also keeps a rank from its next update until all have pulled
}

void Replica::synchronize() {
  if (!is_apart_) return;
  const DeviceScope on_device(device());
  window_->complete();
  if (window_->take_stop()) request_stop();
  meet();
}

}  // namespace gradwire::train
