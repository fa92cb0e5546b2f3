#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/trainer.hpp>

#include "accord/failure_relay.hpp"
#include "base/origin.hpp"
#include "train/observing/curves.hpp"
#include "train/progress.hpp"
#include "train/step/replica.hpp"
#include "train/storage/recent_rows.hpp"
#include "train/storage/run_folder.hpp"
#include "train/storage/run_tag.hpp"
#include "train/storage/state_copy.hpp"

namespace gradwire::train {

/// One rank's part in keeping a run's files. Every rank has one, though rank 0 alone writes.
class Recorder {
 public:
  /// Does nothing yet. The arguments outlive it, and `world` may be assigned new members.
  Recorder(Communicator& world, FailureRelay& failures, Replica& replica, const Optimizer& optimizer,
           const TrainerOptions& options);

  /// Waits for the disk, and tags the run as ended unless it has failed.
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  // All ranks make these calls together.

  /// Starts the run, or resumes it and returns how far it had come. Then rank 0 has the weights and buffers,
  /// and all have their optimizer's state. A newcomer calls `take_over` instead.
  std::optional<Progress> open();

  /// The replicas are synchronized. Throws Mismatch unless they are equal. Returns once their state is
  /// copied, and writes nothing if there is no folder.
  void save(const Progress& progress);

  /// Waits for the disk, and then settles the relay's failures, a failed write among them.
  void finish_writing();

  /// After each regrouping, newcomers too: all get the rows of `source`, which has the newest step, and rank
  /// 0 goes on with the files. Returns the step of its newest checkpoint. May be called again after PeerLost.
  std::int64_t take_over(int source, std::int64_t steps);

  /// Instead of `take_over`, where state is lost with a rank. Also gives all ranks the weights, buffers and
  /// optimizer's state of the newest sound checkpoint, and drops the rows after it.
  Progress roll_back();

  // These are local, and all ranks make them with the same rows. The relay is told of a failure.

  [[nodiscard]] bool has_saved(std::int64_t steps) const { return saved_step_ == steps; }

  /// If not, there is no need to make them.
  [[nodiscard]] bool wants_rows() const { return folder_ || (is_recorded_ && options_.elastic); }
  void append(std::string_view row);
  void flush();
  /// Brings back the usage rows that a resume has dropped, if the run still stands at their step.
  void restore_usage(std::int64_t steps);

  /// For TensorBoard. Of several scores that these curves get at one step, the first counts.
  void plot_step(const StepResult& step, const Tally& tally, Duration time);
  void plot_scores(std::string_view curves, std::int64_t step, const Evaluation& means);
  /// Gives the steps since the last point one of their own, and waits for the disk.
  void complete_curves();

  /// A mark for `drop_rows_after`, which takes back rows that will be made again.
  [[nodiscard]] std::uint64_t rows_end() const { return rows_.end(); }
  void drop_rows_after(std::uint64_t end);

  /// What the run will be tagged as, if nothing else follows.
  void set_outcome(RunTag::State outcome) { outcome_ = outcome; }

 private:
  using Read = std::function<std::optional<Progress>(const ModelState&)>;

  /// Gives all ranks the job's id, as `source` knows it, and rank 0 a confirmed claim to its folder.
  void claim_folder(std::string_view activity, int source);
  /// Rank 0 calls `read`, and all get the optimizer's state and the progress that it has found.
  std::optional<Progress> load(std::string_view activity, bool needs_state, const Read& read);
  bool decide_to_resume();
  void announce() const;
  /// Before the first change, so that a resume which `fit` refuses leaves the run to its owner.
  void tag_as_running();
  void spread_rows(int source);
  [[nodiscard]] bool wants_points() const { return options_.tensorboard && wants_rows(); }
  void plot(std::optional<Point> point);
  void require_same_models(std::int64_t step);
  SavedState copy_state(std::vector<NamedTensor> optimizer_state, std::vector<NamedTensor> residuals);
  [[nodiscard]] bool has_tables() const { return !replica_.tables().bags().empty(); }

  Communicator& world_;
  FailureRelay& failures_;
  Replica& replica_;
  const Optimizer& optimizer_;
  const TrainerOptions& options_;
  /// Whether rank 0 has a folder. In an elastic run all ranks have one, or none.
  bool is_recorded_;
  /// Tells this job's writers from those of others. Zero until it is known.
  std::uint64_t job_ = 0;
  RecentRows rows_;
  std::string dropped_usage_;
  Stretch stretch_;
  /// In an elastic run, since rank 0 may be lost before it has written them.
  std::deque<Point> recent_points_;
  std::optional<std::int64_t> saved_step_;
  StateCopy weights_copy_;
  StateCopy buffers_copy_;
  StateCopy optimizer_copy_;
  /// On rank 0, which stays so for as long as it is in the job.
  std::unique_ptr<RunFolder> folder_;
  bool is_tagged_ = false;
  RunTag::State outcome_ = RunTag::State::stopped;
  int exceptions_ = std::uncaught_exceptions();
  Origin origin_;
};

}  // namespace gradwire::train
