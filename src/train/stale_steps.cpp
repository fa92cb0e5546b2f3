// A Replica's steps with staleness, in which each rank's gradient is an update of its own.
//
// A rank sends a step's status when its update has ended. Before step t it waits for all ranks' status of
// step t - staleness - 1, and then pulls. That is the whole bound.

#include <cmath>

#include "base/log.hpp"
#include "train/replica.hpp"

namespace gradwire::train {

StepOutcome Replica::finish_apart(const GradientPass& pass, Status own, std::uint64_t step,
                                  double rate_share) {
  StepOutcome outcome{.tally = own.tally, .skipped = own.non_finite};
  failures_.guard("the update", [&] {
    if (own.non_finite) {
      if (const auto verdict = count_skip(step, finding_of(pass))) throw Error(*verdict);
      log(LogLevel::warning, "one rank's update of step {} is skipped: {}", step, finding_of(pass));
    } else if (own.tally.loss.weight > 0) {
      skipped_in_a_row_ = 0;
      outcome.gradient_norm = update_apart(pass, own, rate_share);
    }
  });
  own.used.clear();
  own.stop = take_stop();
  own.failed = failures_.failed();
  is_apart_ = true;
  std::optional<Status> all = window_->post(std::move(own));
  tables_->set_clocks(!all || all->tally.samples > 0);

  if (all && all->waiting == world_.size()) {
    window_->complete();
    all = window_->take_latest();  // which does not count if the step throws
    meet();
    note_whole_step(*all, std::nullopt);
    outcome.stop = window_->take_stop();
  } else {
    catch_up();
  }
  if (outcome.tally.samples > 0) return outcome;
  return {.tally = all->tally, .skipped = all->non_finite, .stop = outcome.stop};
}

/// The ranks' updates of a step are to add up to about the one that they would make together.
std::optional<double> Replica::update_apart(const GradientPass& pass, Status& own, double rate_share) {
  warn_if_unused(own.used);
  double scale = 1 / own.tally.loss.weight;
  std::optional<double> norm;
  if (options_.clip_norm > 0) {
    norm = scale * std::sqrt(pass.squares());
    scale *= clipping_factor(*norm);
  }
  const double ranks = world_.size();
  // Most rows get one rank's update only, and it must be as long as in a synchronous step. They go first,
  // since a server may have no room for them.
  own.pushed_bytes += tables_->push({.gradient_scale = scale / ranks, .rate_share = rate_share});
  // A dense weight gets every rank's, and Adam would undo a smaller gradient.
  servers_->commit({.used = own.used, .gradient_scale = scale, .rate_share = rate_share / ranks});
  return norm;
}

void Replica::catch_up() {
  while (const std::optional<Status> all = window_->take_oldest()) note_whole_step(*all, std::nullopt);
  or_abort(world_, [&] { servers_->pull(trainable_); });
}

/// All ranks' updates have ended.
void Replica::meet() {
  is_apart_ = false;
  catch_up();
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
