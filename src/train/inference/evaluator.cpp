#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <gradwire/evaluator.hpp>

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/log.hpp"
#include "base/storage.hpp"
#include "cluster/job_config.hpp"
#include "collective/backstage.hpp"
#include "train/inference/score_curves.hpp"
#include "train/inference/score_log.hpp"
#include "train/run.hpp"
#include "train/storage/records.hpp"
#include "train/storage/run_tag.hpp"

namespace gradwire {
namespace train {
namespace {

using storage::Path;

/// A run's folder at one moment.
struct Sighting {
  struct Checkpoint {
    bool operator==(const Checkpoint&) const = default;

    std::string name;
    /// Unset if its header cannot be read.
    std::optional<std::int64_t> step;
  };

  bool operator==(const Sighting&) const = default;

  RunTag tag;
  /// Oldest first.
  std::vector<Checkpoint> checkpoints;
  std::uint64_t metrics_bytes = 0;
};

std::optional<std::int64_t> step_in(const Path& checkpoint) {
  const std::optional<Bookmark> bookmark = peek_checkpoint(checkpoint);
  return bookmark ? std::optional(bookmark->progress.steps) : std::nullopt;
}

Sighting look_at(const Path& run) {
  if (!storage::is_folder(run)) return {};
  Sighting sighting{RunTag::read(run)};  // first, so that an end comes with the last checkpoints
  // Before the listing, which then has all that are older.
  const std::optional<std::int64_t> newest = step_in(run / checkpoint_name);
  for (const std::string& name : checkpoints_in(run))
    sighting.checkpoints.push_back({name, name == checkpoint_name ? newest : step_in(run / name)});
  std::ranges::sort(sighting.checkpoints, {}, &Sighting::Checkpoint::step);
  try {
    sighting.metrics_bytes = storage::open_file(run / metrics_name)->size();
  } catch (const IoError&) {  // it is only a sign of life
  }
  return sighting;
}

/// Whether a run that had ended before this process began may yet be resumed by the workers of its job.
bool may_go_on(const RunTag& tag) {
  const std::optional<Owner> self = Owner::of_this_process();
  if (!self) return false;
  return tag.state != RunTag::State::finished || !tag.owner || !self->shares_submission_with(*tag.owner);
}

class Evaluator {
 public:
  Evaluator(Path run, Module& model, const LossFunction& loss, Source data, const ScoreOptions& options)
      : run_(std::move(run)),
        data_(data),
        options_(options),
        idle_run_(alone_, model, loss, SGD{},
                  {.threads = options.threads, .device = options.device, .precision = options.precision}) {}

  void follow() {
    const JobConfig& config = Backstage::config(alone_);
    const Duration timeout = options_.timeout ? to_duration(*options_.timeout) : config.stall_timeout;
    Sighting seen = look_at(run_);
    bool doubts_end = seen.checkpoints.empty() || may_go_on(seen.tag);
    score_all(seen);
    for (Instant changed = Clock::now();;) {
      const Duration waited = Clock::now() - changed;
      const bool has_ended = seen.tag.state != RunTag::State::running;
      if (has_ended && !doubts_end) return;
      if (has_ended && !seen.checkpoints.empty() && waited >= std::min(timeout, config.join_timeout)) return;
      if (waited >= timeout) give_up(timeout);
      sleep_interruptibly(
          std::clamp<Duration>(waited / 8, std::chrono::milliseconds{100}, std::chrono::seconds{5}));

      Sighting now = look_at(run_);
      if (now == seen) continue;
      doubts_end = doubts_end && now.tag == seen.tag;
      if (now.checkpoints != seen.checkpoints || now.tag != seen.tag) score_all(now);
      seen = std::move(now);
      changed = Clock::now();
    }
  }

 private:
  [[noreturn]] void give_up(Duration timeout) const {
    if (!storage::is_folder(run_)) {
      fail<Timeout>(
          "no run has appeared in {} within {:g} s. An evaluator needs the folder that rank 0 writes",
          run_.string(), to_seconds(timeout));
    }
    fail<Timeout>("the run in {} has not ended, and has written nothing for {:g} s", run_.string(),
                  to_seconds(timeout));
  }

  void score_all(const Sighting& sighting) {
    for (const Sighting::Checkpoint& checkpoint : sighting.checkpoints) {
      if (!scores_) scores_.emplace(run_);
      if (checkpoint.step && scores_->has(*checkpoint.step)) continue;
      const std::optional<std::int64_t> step = load(checkpoint);
      if (!step || step != checkpoint.step) continue;  // the next look finds what has replaced it
      const Evaluation means = idle_run_.replica().evaluate(data_, options_.batch);
      curves_.add(*step, means);  // first: after a kill in between, the step is scored again
      scores_->add(*step, means);
      if (options_.on_score) options_.on_score(*step, means);
    }
  }

  /// Returns the step, which is a later one if the file has just been replaced.
  std::optional<std::int64_t> load(const Sighting::Checkpoint& checkpoint) {
    const Path file = run_ / checkpoint.name;
    Replica& replica = idle_run_.replica();
    try {
      const std::int64_t step =
          read_model(file, options_.config, replica.weights(), replica.buffers(), replica.tables().named());
      replica.spread_model(step);
      return step;
    } catch (const IoError& error) {
      if (!storage::exists(file) || step_in(file) != checkpoint.step) return std::nullopt;
      if (dynamic_cast<const DamagedCheckpoint*>(&error) == nullptr) throw;
      if (damaged_.insert(checkpoint.step).second)
        log(LogLevel::warning, "not scoring a damaged checkpoint: {}", error.what());
      return std::nullopt;
    }
  }

  Path run_;
  Source data_;
  const ScoreOptions& options_;
  Communicator alone_ = Communicator::connect({.size = 1});
  /// It never takes a step, but holds the model and its tables as in training.
  Run idle_run_;
  std::optional<ScoreLog> scores_;
  ScoreCurves curves_{run_};
  /// The steps that have had their warning.
  std::set<std::optional<std::int64_t>> damaged_;
};

int score(const Path& run, Module& model, const LossFunction& loss, Source data, ScoreOptions options) {
  if (run.empty()) fail("score_checkpoints: the run's folder has no name");
  if (options.batch < 1) fail("score_checkpoints: batch is {}, and must be at least 1", options.batch);
  if (options.timeout && !(options.timeout->count() > 0))
    fail("score_checkpoints: timeout is {} s, and must be positive", options.timeout->count());
  if (options.config) options.config = format_config(*options.config);
  const InterruptionScope scope(options.interrupted);
  Evaluator(run, model, loss, data, options).follow();
  return 0;
}

}  // namespace
}  // namespace train

int score_checkpoints(const std::filesystem::path& run, Module& model, const LossFunction& loss,
                      const Dataset& data, const ScoreOptions& options) {
  return train::score(run, model, loss, data, options);
}

int score_checkpoints(const std::filesystem::path& run, Module& model, const LossFunction& loss,
                      const DataStream& data, const ScoreOptions& options) {
  return train::score(run, model, loss, data, options);
}

}  // namespace gradwire
