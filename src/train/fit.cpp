#include "train/fit.hpp"

#include <algorithm>
#include <optional>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "data/loader.hpp"
#include "train/agreement.hpp"
#include "train/records.hpp"

namespace gradwire::train {
namespace {

/// One call of `fit`.
///
/// Checkpoints are taken right after a step, before any evaluation: a bad test set then costs no training,
/// and a resumed run does again whatever followed that step.
class Fit {
 public:
  Fit(Run& run, const Dataset& train, std::int64_t samples, const Dataset* test, const FitOptions& options)
      : run_(run),
        progress_(run.progress()),
        train_(train),
        test_(test),
        options_(options),
        samples_(samples),
        epoch_steps_(steps_per_epoch(samples, options.batch)),
        schedule_(run.options().schedule) {}

  FitResult run() {
    if (options_.steps ? progress_.steps > *options_.steps : progress_.epochs >= options_.epochs) {
      log(LogLevel::warning,
          "fit has nothing to do: epochs and steps count from the start of the run, which "
          "has {} epochs and {} steps behind it",
          progress_.epochs, progress_.steps);
    } else {
      plan();
      train();
    }
    return finish();
  }

 private:
  void plan() {
    if (progress_.position > 0 && samples_ != progress_.dataset_size) {
      fail("fit: the run stands in an epoch of {} samples, and this training set has {}",
           progress_.dataset_size, samples_);
    }
    if (progress_.position < samples_ && progress_.position % options_.batch != 0) {
      fail(
          "fit: the run stands {} samples into an epoch, where no batch of {} starts. Finish the epoch with "
          "the old batch of {}",
          progress_.position, options_.batch, progress_.batch);
    }
    progress_.dataset_size = samples_;
    progress_.batch = options_.batch;
    const std::int64_t steps_left = (options_.epochs - progress_.epochs) * epoch_steps_ - steps_into_epoch();
    last_step_ = options_.steps.value_or(progress_.steps + steps_left);
    if (!schedule_.total_steps) schedule_.total_steps = last_step_;
  }

  void train() {
    while (!stopping()) {
      if (progress_.position == samples_) {
        close_epoch();
      } else if (progress_.steps < last_step_) {
        train_within_epoch();
      } else {
        break;
      }
    }
  }

  /// A stop that comes with the last step has nothing left to cut short.
  [[nodiscard]] bool stopping() const { return stop_ && progress_.steps < last_step_; }

  [[nodiscard]] std::int64_t steps_into_epoch() const {
    return steps_per_epoch(progress_.position, options_.batch);
  }

  void train_within_epoch() {
    test_result_.reset();
    Instant start = Clock::now();
    const std::int64_t first = progress_.epochs * epoch_steps_ + steps_into_epoch();
    const std::int64_t count = std::min(epoch_steps_ - steps_into_epoch(), last_step_ - progress_.steps);
    std::optional<Loader> loader;
    run_.failures().guard("the dataset", [&] {
      loader.emplace(train_, LoaderOptions{.batch = options_.batch,
                                           .rank = run_.world().rank(),
                                           .ranks = run_.world().size(),
                                           .seed = run_.options().seed,
                                           .steps = {first, first + count},
                                           .device = run_.replica().device()});
    });
    for (std::int64_t taken = 0; taken < count && !stop_; ++taken) {
      Share share;
      run_.failures().guard("the dataset", [&] { share = loader->next().value(); });
      const StepResult result = step(share);
      training_time_ += Clock::now() - start;

      if (options_.on_step) run_.failures().guard("on_step", [&] { options_.on_step(result); });
      run_.save_if_due();
      start = Clock::now();
    }
  }

  StepResult step(const Share& share) {
    const SamplePosition position{.seed = run_.options().seed,
                                  .step = static_cast<std::uint64_t>(progress_.steps),
                                  .first_sample = static_cast<std::uint64_t>(share.first_sample)};
    auto [result, tally] = run_.step(share.batch, position, schedule_);
    if (progress_.position == 0) progress_.epoch_tally = {};
    if (!result.skipped) progress_.epoch_tally += tally;
    progress_.position += share.global_samples;
    trained_samples_ += share.global_samples;
    stop_ = result.stop_requested;
    result.last_step = last_step_;
    return result;
  }

  void close_epoch() {
    run_.save_if_sound();
    evaluate();
    progress_.position = 0;
    const EpochResult result{++progress_.epochs, progress_.epoch_tally.means(), test_result_};
    run_.report(epoch_row(progress_.steps, result));
    run_.failures().settle();
    if (options_.on_epoch) run_.failures().guard("on_epoch", [&] { options_.on_epoch(result); });
    run_.failures().settle();
    stop_ = run_.agree_on_stop() || stop_;
  }

  void evaluate() {
    if (test_ != nullptr) test_result_ = run_.replica().evaluate(*test_, options_.batch);
  }

  FitResult finish() {
    run_.save_if_changed();
    if (!test_result_ && !stopping()) {
      evaluate();
      if (test_result_ && progress_.steps == options_.steps)
        run_.report(test_row(progress_.steps, *test_result_));
    }
    run_.failures().settle();
    const bool late_stop = run_.agree_on_stop();  // reported here, so it must not end the next call
    const double seconds = to_seconds(training_time_);
    return {.steps = progress_.steps,
            .loss = progress_.epoch_tally.loss.mean(),
            .test = test_result_,
            .samples_per_s = seconds > 0 ? static_cast<double>(trained_samples_) / seconds : 0,
            .stopped = stopping(),
            .stop_requested = stop_ || late_stop};
  }

  Run& run_;
  Progress& progress_;
  const Dataset& train_;
  const Dataset* test_;
  const FitOptions& options_;
  const std::int64_t samples_;
  const std::int64_t epoch_steps_;
  Schedule schedule_;
  std::int64_t last_step_ = 0;
  bool stop_ = false;
  /// Set only while it describes the current weights.
  std::optional<Evaluation> test_result_;
  std::int64_t trained_samples_ = 0;
  Duration training_time_{};
};

}  // namespace

FitResult fit(Run& run, const Dataset* train, const Dataset* test, const FitOptions& options) {
  require_agreement(
      run.world(), "fit",
      {options.steps ? fmt::format("steps {}", *options.steps) : fmt::format("epochs {}", options.epochs),
       train != nullptr ? "a training set" : "no training set",
       test != nullptr ? "a test set" : "no test set"});
  if (train == nullptr) fail("fit: there is no training set");
  const std::int64_t samples = agree_on_size(run.world(), run.failures(), "fit", *train, options.batch);
  if (samples == 0) fail("fit: the training set is empty");

  constexpr std::int64_t max_steps = std::int64_t{1} << 60U;
  const std::int64_t max_epochs = max_steps / steps_per_epoch(samples, options.batch);
  if (options.steps && *options.steps < 0) fail("fit: steps is {}, and must not be negative", *options.steps);
  if (options.epochs < 1 || options.epochs > max_epochs) {
    fail("fit: epochs is {}, and must be from 1 to {}", options.epochs, max_epochs);
  }
  return Fit(run, *train, samples, test, options).run();
}

}  // namespace gradwire::train
