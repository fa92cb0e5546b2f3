#include "train/fit.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "accord/texts.hpp"
#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "train/feed.hpp"
#include "train/observing/pace.hpp"
#include "train/observing/usage_report.hpp"
#include "train/setup/reproducible_options.hpp"
#include "train/storage/records.hpp"

namespace gradwire::train {
namespace {

constexpr std::int64_t max_steps = std::int64_t{1} << 60U;

/// One call of `fit`.
///
/// Checkpoints are taken right after a step, before any evaluation: a bad test set then costs no training,
/// and a resumed run does again whatever followed that step.
class Fit {
 public:
  Fit(Run& run, Source train, Outline outline, std::optional<Source> test, const FitOptions& options,
      Effort& effort)
      : run_(run),
        progress_(run.progress()),
        train_(train),
        outline_(std::move(outline)),
        test_(test),
        options_(options),
        effort_(effort),
        schedule_(run.options().schedule),
        pace_(run.world(), run.options(), std::min(options.batch, outline_.samples.value_or(options.batch))) {
  }

  FitResult run() {
    if (options_.steps ? progress_.steps <= *options_.steps : progress_.epochs < options_.epochs) {
      plan();
      if (run_.unreported_step() == progress_.steps) report(run_.last_step());
      train();
    } else if (effort_.starts == 1) {
      log(LogLevel::warning,
          "fit has nothing to do: epochs and steps count from the start of the run, which "
          "has {} epochs and {} steps behind it",
          progress_.epochs, progress_.steps);
    }
    return finish();
  }

 private:
  void plan() {
    const bool is_reproducible = run_.options().reproducible;
    if (is_reproducible) require_same_batch(progress_, options_.batch);
    if (progress_.position > 0) require_same_outline();
    if (progress_.position > 0 && !progress_.at_end_of_epoch()) require_fitting_batch();
    last_step_ = options_.steps;
    if (!last_step_ && outline_.samples) {
      const std::int64_t epoch_steps = steps_per_epoch(*outline_.samples, options_.batch);
      last_step_ = progress_.steps + (options_.epochs - progress_.epochs) * epoch_steps -
                   steps_per_epoch(progress_.position, options_.batch);
    }
    if (!schedule_.total_steps) schedule_.total_steps = last_step_;
    if (schedule_.decay != Schedule::Decay::none && !schedule_.total_steps) {
      fail("fit: a stream's length is unknown, so a cosine schedule needs `steps` or its own total_steps");
    }
    if (is_reproducible && schedule_.decay != Schedule::Decay::none) {
      require_same_decay(progress_, *schedule_.total_steps);
      progress_.decay_end = schedule_.total_steps;
    }
    progress_.batch = options_.batch;
  }

  void require_same_outline() const {
    const Outline old = progress_.stream ? Outline{.signature = progress_.stream->signature}
                                         : Outline{.samples = progress_.dataset_size};
    if (old.samples && outline_.samples && old.samples != outline_.samples) {
      fail("fit: the run stands in an epoch of {} samples, and this training set has {}", *old.samples,
           *outline_.samples);
    }
    if (old != outline_) {
      fail("fit: the training data has changed: the run stands in {}, and this is {}", to_string(old),
           to_string(outline_));
    }
  }

  /// A stream's chunks may depend on the batch, and the order depends on the chunks.
  void require_fitting_batch() const {
    if (progress_.stream ? options_.batch == progress_.batch : progress_.position % options_.batch == 0)
      return;
    fail(
        "fit: the run stands {} samples into an epoch, where no batch of {} starts. Finish the epoch with "
        "the old batch of {}",
        progress_.position, options_.batch, progress_.batch);
  }

  void require_same_chunk(const std::optional<ChunkMark>& chunk) const {
    if (progress_.position == 0) {
      if (!chunk) fail("fit: the training set is empty");
    } else if (chunk !=
               ChunkMark{progress_.dataset_size, progress_.stream ? progress_.stream->checksum : 0}) {
      fail("fit: the training data has changed: its first {} samples are not those that the run has read",
           progress_.dataset_size);
    }
  }

  void train() {
    while (!stopping()) {
      if (progress_.at_end_of_epoch()) {
        close_epoch();
      } else if (has_steps_left()) {
        train_within_epoch();
      } else {
        break;
      }
    }
  }

  [[nodiscard]] bool has_steps_left() const {
    if (options_.steps) return progress_.steps < *options_.steps;
    return progress_.epochs + (progress_.at_end_of_epoch() ? 1 : 0) < options_.epochs;
  }

  /// A stop that comes with the last step has nothing left to cut short.
  [[nodiscard]] bool stopping() const { return effort_.stop && has_steps_left(); }

  void train_within_epoch() {
    test_result_.reset();
    effort_.start_clock();
    Feed feed(run_.world(), run_.failures(), {"fit", "the dataset"}, train_,
              pace_.steer({.batch = options_.batch,
                           .seed = run_.options().seed,
                           .epoch = progress_.epochs,
                           .position = progress_.position,
                           .steps = {progress_.steps, options_.steps.value_or(max_steps)},
                           .device = run_.replica().device(),
                           .threads = run_.replica().threads()}));
    require_same_chunk(feed.chunk());
    advance(feed);
    while (feed.chunk() && has_steps_left() && !effort_.stop) {
      const StepResult result = step(feed.take(), *feed.chunk());
      advance(feed);  // before any save, which must know whether the epoch is over
      report(result);
      effort_.start_clock();
      pace_.compare_if_due();
    }
    run_.synchronize();
    effort_.stop_clock();
  }

  void report(StepResult step) {
    effort_.stop_clock();
    step.last_step = last_step_;
    // Even after a failure that the other ranks have yet to hear of: they may evaluate or save in there.
    run_.failures().attempt("on_step", [&] {
      if (options_.on_step) options_.on_step(step);
      run_.unreported_step().reset();
    });
    run_.save_if_due();
  }

  StepResult step(const Share& share, const ChunkMark& chunk) {
    const SamplePosition position{.seed = run_.options().seed,
                                  .step = static_cast<std::uint64_t>(progress_.steps),
                                  .first_sample = static_cast<std::uint64_t>(share.first_sample)};
    // A loss that has interrupted the last step's report shows only in this step.
    if (run_.options().elastic && !run_.failures().failed()) run_.unreported_step() = progress_.steps + 1;
    const Stopwatch watch;
    StepResult result = run_.step(share.batch, position, schedule_, Run::InEpoch::yes);
    const Lap lap = watch.lap(share.starved_time);
    pace_.note_step(share, lap);
    effort_.usage.add(share.batch.size(), lap);
    progress_.position += share.global_samples;
    progress_.dataset_size = chunk.end;
    progress_.stream.reset();
    if (!outline_.samples) progress_.stream = {outline_.signature, chunk.checksum};
    effort_.samples += share.global_samples;
    effort_.stop = result.stop_requested;
    run_.replica().throw_if_cut_short();
    return result;
  }

  void advance(Feed& feed) {
    feed.advance();
    if (progress_.stream) progress_.stream->ended = !feed.chunk();
  }

  void close_epoch() {
    effort_.stop_clock();
    run_.begin_tentative();
    run_.save_if_sound();
    evaluate();
    progress_.position = 0;
    const EpochResult result{++progress_.epochs, progress_.epoch_tally.means(), test_result_};
    run_.report(epoch_row(progress_.steps, result));
    run_.failures().settle();
    if (options_.on_epoch) run_.failures().guard("on_epoch", [&] { options_.on_epoch(result); });
    run_.failures().settle();
    effort_.stop = run_.agree_on_stop() || effort_.stop;
    run_.confirm();
  }

  void evaluate() {
    if (test_) test_result_ = run_.evaluate(*test_, options_.batch, validation_curves);
  }

  FitResult finish() {
    effort_.stop_clock();
    run_.begin_tentative();
    run_.save_if_changed();
    if (!test_result_ && !stopping()) {
      evaluate();
      const bool has_epoch_row = progress_.position == 0 && effort_.starts > 1;
      if (test_result_ && progress_.steps == options_.steps && !has_epoch_row)
        run_.report(test_row(progress_.steps, *test_result_));
    }
    Usage usage = report_usage(run_, effort_.usage, Loop::fit);
    run_.complete_curves();
    run_.recorder().finish_writing();
    const bool stopped = stopping();
    effort_.stop = run_.agree_on_stop() ||
                   effort_.stop;  // a late one is reported here, so it must not end the next call
    const double seconds = to_seconds(effort_.time);
    return {.steps = progress_.steps,
            .loss = progress_.epoch_tally.loss.mean(),
            .test = test_result_,
            .samples_per_s = seconds > 0 ? static_cast<double>(effort_.samples) / seconds : 0,
            .stopped = stopped,
            .stop_requested = effort_.stop,
            .usage = std::move(usage)};
  }

  Run& run_;
  Progress& progress_;
  const Source train_;
  const Outline outline_;
  const std::optional<Source> test_;
  const FitOptions& options_;
  Effort& effort_;
  Schedule schedule_;
  Pace pace_;
  /// Unset if it depends on a stream's length.
  std::optional<std::int64_t> last_step_;
  /// Set only while it describes the current weights.
  std::optional<Evaluation> test_result_;
};

}  // namespace

FitResult fit(Run& run, std::optional<Source> train, std::optional<Source> test, const FitOptions& options,
              Effort& effort) {
  ++effort.starts;
  effort.usage.regroup(run.world().size());
  if (std::exchange(effort.stop, false)) run.request_stop();  // not all ranks may have heard of it
  require_agreement(
      run.world(), "fit",
      {options.steps ? fmt::format("steps {}", *options.steps) : fmt::format("epochs {}", options.epochs),
       train ? "a training set" : "no training set", test ? "a test set" : "no test set"});
  if (!train) fail("fit: there is no training set");
  const Outline outline = agree_on_outline(run.world(), run.failures(), "fit", *train, options.batch);
  if (outline.samples == 0) fail("fit: the training set is empty");

  const std::int64_t max_epochs = max_steps / steps_per_epoch(outline.samples.value_or(1), options.batch);
  if (options.steps && *options.steps < 0) fail("fit: steps is {}, and must not be negative", *options.steps);
  if (options.epochs < 1 || options.epochs > max_epochs) {
    fail("fit: epochs is {}, and must be from 1 to {}", options.epochs, max_epochs);
  }
  return Fit(run, *train, outline, test, options, effort).run();
}

}  // namespace gradwire::train
