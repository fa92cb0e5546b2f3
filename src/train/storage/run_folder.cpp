#include "train/storage/run_folder.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/log.hpp"
#include "base/storage.hpp"
#include "nn/weights.hpp"
#include "train/inference/score_log.hpp"

namespace gradwire::train {
namespace {

using storage::Path;

constexpr const char* weights_name = "model.safetensors";
constexpr const char* config_name = "config.json";

}  // namespace

void require_no_run(const Path& folder, bool resume, bool has_tables) {
  if (!storage::is_folder(folder)) return;
  const auto refuse = [&](std::string_view file) {
    fail("{} holds another run's {}{}", folder.string(), file,
         resume ? ", but no checkpoint to resume from. Choose another folder"
                : ". Resume that run, or choose another folder");
  };
  for (const std::string& checkpoint : checkpoints_in(folder)) refuse(checkpoint);
  for (const char* file : {weights_name, config_name, scores_name}) {
    if (storage::exists(folder / file)) refuse(file);
  }
  // Rows and tables without a link are what a run leaves that ended before its first checkpoint. Resuming it
  // starts over.
  for (const std::string& name : storage::list_folder(folder)) {
    if (has_tables && (name == table_link || (!resume && is_table_folder(name)))) refuse(name);
  }
  const Path metrics = folder / metrics_name;
  if (!resume && storage::exists(metrics) && storage::open_file(metrics)->size() > 0) refuse(metrics_name);
}

RunFolder::RunFolder(const Path& folder, WriterId writer, RunIdentity identity, int kept_checkpoints,
                     RecentRows& rows)
    : identity_(std::move(identity)),
      rows_(rows),
      writer_(folder, writer),
      checkpoints_(writer_, identity_, kept_checkpoints) {}

RunFolder::~RunFolder() {
  try {
    finish_writing();
  } catch (const std::exception& error) {
    log(LogLevel::error, "the last save has failed: {}", error.what());
  }
  try {
    // A claim that was never confirmed may be younger than its successor, and then nobody has deposed it.
    if (has_moved_in_ && metrics_.is_behind()) metrics_.flush();
  } catch (const std::exception& error) {
    log(LogLevel::warning, "the last rows of metrics are lost: {}", error.what());
  }
}

std::optional<Progress> RunFolder::open(bool resume, const ModelState& state) {
  writer_.depose_predecessors();
  std::optional<Progress> progress = resume ? resume_from_checkpoint(state) : std::nullopt;
  if (!progress) require_no_run(writer_.run(), resume, !state.tables.empty());
  move_in(!state.tables.empty());
  events_.continue_after(progress ? progress->steps : 0);
  return progress;
}

void RunFolder::take_over(std::int64_t steps, bool has_tables, const std::deque<Point>& recent_points) {
  if (has_moved_in_) return;
  writer_.depose_predecessors();
  const std::vector<std::string> checkpoints = checkpoints_in(writer_.run());
  for (const std::string& name : checkpoints) {
    const Path file = writer_.run() / name;
    require_same_run(file, identity_);
    if (const auto bookmark = peek_checkpoint(file))
      newest_step_ = std::max(newest_step_, bookmark->progress.steps);
    if (newest_step_ > steps) {
      fail(
          "{} is of step {}, and this job has only reached {}. Resume from there, or give this worker "
          "another folder",
          file.string(), newest_step_, steps);
    }
  }
  if (checkpoints.empty()) require_no_run(writer_.run(), true, has_tables);
  move_in(has_tables);
  metrics_.flush();  // now, since the predecessor can append to the old file
  events_.continue_after(steps);
  for (const Point& point : recent_points) events_.add(point);
  events_.flush();
}

Progress RunFolder::roll_back(const ModelState& state) {
  finish_writing();
  writer_.depose_predecessors();
  const std::optional<Progress> progress = resume_from_checkpoint(state);
  if (!progress) {
    fail<IoError>(
        "state was lost with a worker, and {} holds no checkpoint to go back to. A sharded run needs a "
        "folder that all hosts share",
        writer_.run().string());
  }
  move_in(!state.tables.empty());
  metrics_.flush();
  events_.continue_after(progress->steps);
  events_.flush();
  return *progress;
}

std::optional<Progress> RunFolder::resume_from_checkpoint(const ModelState& state) {
  const std::optional<Bookmark> bookmark = checkpoints_.read_newest(state);
  if (!bookmark) return std::nullopt;
  rows_ = metrics_.continue_from(bookmark->progress.steps, bookmark->metrics_bytes);
  newest_step_ = bookmark->progress.steps;
  return bookmark->progress;
}

/// The folder has been accepted as this run's.
void RunFolder::move_in(bool has_tables) {
  if (has_moved_in_) return;
  const Path& folder = writer_.run();
  if (has_tables) {
    const Path link = folder / table_link;
    if (is_link_turned_copy(folder)) writer_.remove(table_link);
    if (storage::exists(link) && storage::read_link(link).empty())
      fail("{} is in the way of the link to the run's tables. Remove it: resuming does not read it",
           link.string());
    checkpoints_.remove_unused_tables();
  }
  writer_.remove_abandoned();
  storage::remove_temporaries(folder);
  storage::append_file(folder / metrics_name, "");
  has_moved_in_ = true;
}

void RunFolder::save(SavedState state, const Progress& progress) {
  Bookmark bookmark{progress, metrics_.flush()};
  if (!state.tables.empty()) bookmark.table_folder = save_tables(state.tables, writer_, progress.steps);
  newest_step_ = progress.steps;
  is_writing_interrupted_ = false;
  writing_.emplace("gw-checkpoint",
                   [this, state = std::move(state), bookmark]() mutable { write(state, bookmark); });
}

/// In the background.
void RunFolder::write(SavedState& state, const Bookmark& bookmark) {
  const InterruptionScope scope([this] { return is_writing_interrupted_.load(); });
  events_.flush();  // a run that resumes from here will not make those points again
  // The checkpoint comes before the files that a resumed run can write again.
  checkpoints_.add({state.weights, state.buffers, state.optimizer, state.tables, state.residuals}, bookmark);
  writer_.write(config_name, [&](const Path& draft) { storage::write_file(draft, identity_.config); });
  std::vector<NamedTensor> model = state.weights;
  model.insert(model.end(), state.buffers.begin(), state.buffers.end());
  writer_.write(weights_name, [&](const Path& draft) { write_weights(model, draft); });
  if (state.tables.empty()) return;
  writer_.write(table_link, [&](const Path& draft) { storage::write_link(draft, bookmark.table_folder); });
  checkpoints_.remove_unused_tables();
}

void RunFolder::finish_writing() {
  while (!has_written_by(Clock::now() + interruption_poll)) {
    if (storage::is_remote(writer_.run()) && is_interrupted()) is_writing_interrupted_ = true;
  }
}

void RunFolder::check_writing() {
  if (writing_) has_written_by(Clock::now());
}

bool RunFolder::has_written_by(Instant deadline) {
  try {
    if (writing_ && !writing_->ends_by(deadline)) return false;
  } catch (...) {
    writing_.reset();
    throw;
  }
  writing_.reset();
  return true;
}

}  // namespace gradwire::train
