#pragma once

#include <atomic>
#include <deque>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/errand.hpp"
#include "train/observing/event_log.hpp"
#include "train/storage/checkpoint_series.hpp"
#include "train/storage/metrics_log.hpp"
#include "train/storage/writer_folder.hpp"

namespace gradwire::train {

/// What a save writes. The tensors are on the host, and nothing changes them until it is written.
struct SavedState {
  std::vector<NamedTensor> weights;
  std::vector<NamedTensor> buffers;
  std::vector<NamedTensor> optimizer;
  std::vector<NamedTable> tables;
  std::vector<NamedTensor> residuals;
};

/// Throws if `folder` holds anything that a run would overwrite which starts there from nothing.
void require_no_run(const std::filesystem::path& folder, bool resume, bool has_tables);

/// The files of a run. Rank 0 alone has one, so the ranks need no shared file system.
///
/// It begins as a claim, which the job confirms before `open` or `take_over`; see WriterFolder.
class RunFolder {
 public:
  RunFolder(const std::filesystem::path& folder, WriterId writer, RunIdentity identity, int kept_checkpoints,
            RecentRows& rows);

  /// Waits for the disk, and writes the last rows. Failures are logged.
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  /// Starts a run, or with `resume` goes on from a checkpoint by filling `state` and the rows, and returning
  /// its progress. Throws, and changes no file, if the folder holds anything that this would overwrite.
  std::optional<Progress> open(bool resume, const ModelState& state);

  /// Goes on with the rows where an earlier rank 0 has left off, here or on another host. From now on that
  /// one can change nothing here. The curves get what they lack of `recent_points`. A second call does
  /// nothing.
  void take_over(std::int64_t steps, bool has_tables, const std::deque<Point>& recent_points);

  /// The same from the newest sound checkpoint, of which there must be one.
  Progress roll_back(const ModelState& state);

  /// Writes the rows and tables, and begins to write the rest. The last save is finished.
  void save(SavedState state, const Progress& progress);

  /// Waits for the last save, and throws its failure, once. The second form does not wait.
  void finish_writing();
  void check_writing();

  /// That of the newest checkpoint, which may still be on its way to the disk. Zero if there is none.
  [[nodiscard]] std::int64_t newest_step() const { return newest_step_; }

  [[nodiscard]] MetricsLog& metrics() { return metrics_; }
  [[nodiscard]] EventLog& events() { return events_; }
  [[nodiscard]] const WriterFolder& writer() const { return writer_; }

 private:
  std::optional<Progress> resume_from_checkpoint(const ModelState& state);
  void move_in(bool has_tables);
  void write(SavedState& state, const Bookmark& bookmark);
  bool has_written_by(Instant deadline);

  RunIdentity identity_;
  RecentRows& rows_;
  WriterFolder writer_;
  MetricsLog metrics_{writer_, rows_};
  EventLog events_{writer_};
  CheckpointSeries checkpoints_;
  bool has_moved_in_ = false;
  std::int64_t newest_step_ = 0;
  /// It has `checkpoints_` to itself.
  std::optional<Errand> writing_;
  std::atomic<bool> is_writing_interrupted_ = false;
};

}  // namespace gradwire::train
