#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/trainer.hpp>

#include "accord/failure_relay.hpp"
#include "train/elastic/succession.hpp"
#include "train/observing/tracer.hpp"
#include "train/progress.hpp"
#include "train/step/replica.hpp"
#include "train/storage/recorder.hpp"

namespace gradwire::train {

/// What all ranks of an elastic run throw instead of beginning a step, when the job is to grow.
struct NewcomersWait {};

/// One rank's part of a training run: a replica, how far it has come, and the files that record both.
/// All ranks make the same calls.
class Run {
 public:
  /// A newcomer's is of no use before `reunite`.
  Run(Communicator& world, const Module& model, const LossFunction& loss, const Optimizer& optimizer,
      TrainerOptions options);
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// Whether a step goes into the epoch's tally.
  enum class InEpoch : bool { no, yes };

  /// Takes, counts and logs a step. `position.step` is the number of steps so far.
  StepResult step(const Batch& batch, const SamplePosition& position, const Schedule& schedule,
                  InEpoch in_epoch);

  /// With staleness, makes the ranks meet, after which weights and progress are the same on all. Saving and
  /// `agree_on_stop` begin with it.
  void synchronize();

  /// Writes nothing if there is no folder.
  void save();

  /// Saves unless that has been done since the last step.
  void save_if_changed();
  /// Not after a skipped step: weights that have diverged must not replace a good checkpoint.
  void save_if_sound();

  /// Saves if `checkpoint_every` says so, and writes the trace after its last step.
  void save_if_due();

  /// With the steps so far, if there is a trace that lacks any.
  void write_trace();

  /// Adds a row to metrics.jsonl, and writes it at once.
  void report(const std::string& row);

  /// Evaluates the weights of this step, and plots the scores as these curves.
  Evaluation evaluate(Source data, std::int64_t batch, std::string_view curves);

  /// Where `fit` returns: TensorBoard gets all steps so far.
  void complete_curves();

  void request_stop() noexcept { replica_.request_stop(); }

  /// Whether any rank has asked to stop since the last step.
  bool agree_on_stop();

  // In elastic/reunion.cpp, for elastic runs.

  /// What happens to the progress and the rows from here until `confirm` is undone by `leave`, since it
  /// will be done again.
  void begin_tentative();
  void confirm() { confirmed_.reset(); }

  /// Before the job regroups.
  void leave();

  /// Brings the ranks of the job's new era to the same place. If it throws, this rank is where it was.
  Reunion reunite(Communicator& job, std::int64_t calls);

  /// The latest result of `step`, here or on the rank that this one has caught up with.
  [[nodiscard]] const StepResult& last_step() const { return last_step_; }
  /// How many of its own calls of `step` have returned.
  [[nodiscard]] std::int64_t steps_taken() const { return steps_taken_; }
  /// A step that `fit` has begun, and not yet handed to `on_step`. After `reunite` it is all ranks'.
  [[nodiscard]] std::optional<std::int64_t>& unreported_step() { return unreported_step_; }

  [[nodiscard]] Communicator& world() { return world_; }
  [[nodiscard]] FailureRelay& failures() { return failures_; }
  [[nodiscard]] const TrainerOptions& options() const { return options_; }
  [[nodiscard]] Replica& replica() { return replica_; }
  [[nodiscard]] Recorder& recorder() { return recorder_; }
  [[nodiscard]] Tracer& tracer() { return tracer_; }
  [[nodiscard]] Progress& progress() { return progress_; }

 private:
  /// A step for which all ranks' outcome is not yet known.
  struct OpenStep {
    std::int64_t step;
    double lr;
    InEpoch in_epoch;
    bool starts_epoch;
    Duration time;
  };

  struct Mark {
    Progress progress;
    std::uint64_t rows_end = 0;
  };

  void record_whole_steps();
  void note_frozen_set();
  void look_for_workers();
  bool await_newcomers();
  void follow(int source, std::span<const Standing> standings);

  Communicator world_;
  FailureRelay failures_{world_};
  Optimizer optimizer_;
  TrainerOptions options_;
  Replica replica_;
  Progress progress_;
  Recorder recorder_{world_, failures_, replica_, optimizer_, options_};
  std::deque<OpenStep> open_steps_;
  Tracer tracer_{world_};
  /// Where the next step's time begins. Unset after what is not training, such as a save.
  std::optional<Instant> lap_start_;

  bool has_state_ = false;
  std::optional<Mark> confirmed_;
  /// `leave` has gone back to that mark.
  bool has_undone_ = false;
  /// A loss has cut short the last save that `checkpoint_every` asked for.
  bool is_save_overdue_ = false;
  StepResult last_step_;
  std::int64_t steps_taken_ = 0;
  std::optional<std::int64_t> unreported_step_;
  /// With sharding, what learned in the step after each of the latest checkpoints.
  std::map<std::int64_t, std::vector<bool>> trainable_after_;
};

}  // namespace gradwire::train
