#include "train/storage/recorder.hpp"

#include <random>
#include <string>
#include <tuple>
#include <utility>

#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/log.hpp"
#include "base/notices.hpp"
#include "cluster/job_config.hpp"
#include "collective/backstage.hpp"
#include "nn/optimizer.hpp"
#include "train/setup/reproducible_options.hpp"
#include "train/storage/divergence.hpp"
#include "train/storage/records.hpp"

namespace gradwire::train {
namespace {

/// Never zero.
std::uint64_t draw_job_id() {
  std::random_device random;
  return std::uint64_t{random()} << 32U | random() | 1U;
}

/// For waits on a remote folder.
InterruptionScope interruptible_by(const Communicator& world) {
  return InterruptionScope(Backstage::config(world).interrupted);
}

}  // namespace

Recorder::Recorder(Communicator& world, FailureRelay& failures, Replica& replica, const Optimizer& optimizer,
                   const TrainerOptions& options)
    : world_(world),
      failures_(failures),
      replica_(replica),
      optimizer_(optimizer),
      options_(options),
      is_recorded_(!options.out.empty()) {}

Recorder::~Recorder() {
  // A forked child has no thread to wait for, and must neither write its parent's rows nor remove its folder.
  if (!origin_.is_this_process()) std::ignore = folder_.release();
  if (folder_) plot(stretch_.close());
  if (!folder_ || !is_tagged_ || outcome_ == RunTag::State::running ||
      std::uncaught_exceptions() > exceptions_)
    return;
  const char* failure = "the last save has failed";
  try {
    folder_->finish_writing();
    failure = "an evaluator will not learn that the run has ended";
    RunTag{outcome_, Owner::of_this_process()}.write(folder_->writer());
  } catch (const std::exception& error) {
    log(LogLevel::error, "{}: {}", failure, error.what());
  }
}

std::optional<Progress> Recorder::open() {
  const InterruptionScope scope = interruptible_by(world_);
  world_.broadcast({&is_recorded_, sizeof is_recorded_, DType::uint8});
  if (!is_recorded_) return std::nullopt;
  const bool resume = decide_to_resume();
  failures_.guard("opening the run", [&] {
    // Better now than when this rank has to take over.
    if (options_.elastic && !resume) require_no_run(options_.out, false, has_tables());
  });
  claim_folder("opening the run", 0);
  const std::optional<Progress> resumed =
      load("opening the run", resume, [&](const ModelState& state) { return folder_->open(resume, state); });
  announce();
  return resumed;
}

/// A job that has been started again, by `gradwire run` or by a scheduler, resumes its own run unasked.
bool Recorder::decide_to_resume() {
  bool resume = options_.resume || notices::is_own_folder(options_.out);
  failures_.guard("opening the run", [&] {
    if (resume || world_.rank() != 0 || !is_rerun_in(options_.out)) return;
    log(LogLevel::info, "this job has been started again, and goes on with its run in {}",
        options_.out.string());
    resume = true;
  });
  bool of_rank_0 = resume;
  world_.broadcast({&of_rank_0, sizeof of_rank_0, DType::uint8});
  return resume || of_rank_0;
}

void Recorder::tag_as_running() {
  if (!folder_ || is_tagged_) return;
  RunTag{.owner = Owner::of_this_process()}.write(folder_->writer());
  is_tagged_ = true;
}

/// In an elastic run every machine's launcher must know, since any rank's folder may come to be written.
void Recorder::announce() const {
  if (folder_ || options_.elastic) notices::announce_folder(options_.out);
}

std::int64_t Recorder::take_over(int source, std::int64_t steps) {
  const InterruptionScope scope = interruptible_by(world_);
  saved_step_.reset();
  if (!is_recorded_) return 0;
  spread_rows(source);
  claim_folder("taking over the run's folder", source);
  failures_.guard("taking over the run's folder", [&] {
    if (folder_) folder_->take_over(steps, has_tables(), recent_points_);
    tag_as_running();
  });
  failures_.settle();
  announce();
  std::int64_t newest_step = folder_ ? folder_->newest_step() : 0;
  world_.broadcast(std::span{&newest_step, 1});
  return newest_step;
}

Progress Recorder::roll_back() {
  const InterruptionScope scope = interruptible_by(world_);
  constexpr std::string_view activity = "going back to a checkpoint";
  saved_step_.reset();
  if (!is_recorded_) fail<Error>("state was lost with a worker, and without `out` there is no checkpoint");
  claim_folder(activity, 0);
  Progress progress =
      *load(activity, true, [&](const ModelState& state) { return folder_->roll_back(state); });
  stretch_ = {};
  recent_points_.clear();
  announce();
  replica_.spread_model(progress.steps);
  replica_.tables().hand_over();
  return progress;
}

void Recorder::claim_folder(std::string_view activity, int source) {
  std::uint64_t job = job_ != 0 ? job_ : draw_job_id();
  world_.broadcast(std::span{&job, 1}, source);
  job_ = job;
  failures_.guard(activity, [&] {
    if (world_.rank() != 0 || folder_) return;
    folder_ = std::make_unique<RunFolder>(
        options_.out, WriterId{job_, world_.era()},
        RunIdentity{std::string{name_of(optimizer_)}, options_.seed, format_config(options_.config),
                    reproducible_settings(optimizer_, options_)},
        options_.kept_checkpoints, rows_);
  });
  // One call could end on what the others had sent before they went on without this rank. They make the
  // second only after they have heard from it in the first, so its claim is older than any later era.
  failures_.settle();
  world_.barrier();
}

std::optional<Progress> Recorder::load(std::string_view activity, bool needs_state, const Read& read) {
  std::vector<NamedTensor> optimizer_state;
  std::vector<NamedTensor> residuals;
  Texts loaded;
  failures_.guard(activity, [&] {
    if (!folder_) return;
    if (needs_state) optimizer_state = replica_.updater().collect_state();
    if (const auto progress = read(
            {replica_.weights(), replica_.buffers(), optimizer_state, replica_.tables().named(), residuals}))
      loaded = {to_json(*progress), std::to_string(residuals.size()), folder_->metrics().dropped_usage()};
  });
  failures_.settle();

  loaded = broadcast_texts(world_, loaded);
  if (loaded.empty()) return std::nullopt;
  if (options_.elastic) spread_rows(0);
  dropped_usage_ = loaded[2];
  replica_.updater().spread_state(optimizer_state);
  if (loaded[1] != "0") replica_.updater().spread_residuals(residuals);
  return progress_from_json(loaded[0]);
}

void Recorder::spread_rows(int source) {
  Texts texts;
  if (world_.rank() == source) texts = {std::to_string(rows_.start()), rows_.text()};
  texts = broadcast_texts(world_, texts, source);
  if (world_.rank() == source) return;
  RecentRows rows(std::stoull(texts[0]), std::move(texts[1]));
  if (folder_ && !rows_.leads_to(rows)) folder_->metrics().distrust_file();
  rows_ = std::move(rows);
}

void Recorder::save(const Progress& progress) {
  const InterruptionScope scope = interruptible_by(world_);
  saved_step_.reset();
  require_same_models(progress.steps);
  if (is_recorded_) {
    const std::vector<NamedTensor> residuals = replica_.updater().gather_residuals();
    std::vector<NamedTensor> optimizer_state;
    failures_.guard("saving", [&] {
      if (folder_) optimizer_state = replica_.updater().collect_state();
    });
    replica_.updater().gather_state(optimizer_state);
    failures_.guard("saving", [&] {
      tag_as_running();
      if (folder_) folder_->save(copy_state(std::move(optimizer_state), residuals), progress);
    });
    failures_.settle();
  }
  saved_step_ = progress.steps;
}

/// Meanwhile the last save ends, whose memory the next one needs.
void Recorder::require_same_models(std::int64_t step) {
  std::vector<NamedTensor> model(replica_.weights().begin(), replica_.weights().end());
  model.insert(model.end(), replica_.buffers().begin(), replica_.buffers().end());
  std::vector<std::uint32_t> hashes;
  failures_.guard("saving", [&] {
    if (world_.size() > 1) hashes = hashes_of(model);
  });
  finish_writing();
  if (world_.size() > 1) require_same_hashes(world_, model, hashes, step);
}

SavedState Recorder::copy_state(std::vector<NamedTensor> optimizer_state,
                                std::vector<NamedTensor> residuals) {
  // State that was gathered from other processes is a copy already, but for its counts. A second would stay
  // for the whole run, in memory that sharding is there to save.
  const bool is_gathered =
      options_.strategy == Strategy::ps || (options_.strategy == Strategy::sharded && world_.size() > 1);
  if (is_gathered) {
    for (auto& [name, tensor] : optimizer_state) {
      if (tensor.dtype() == DType::int64) tensor = tensor.clone();
    }
  } else {
    optimizer_state = optimizer_copy_.of(optimizer_state);
  }
  for (auto& [name, rows] : residuals) rows = rows.to(Device::cpu());  // no step changes them
  return {weights_copy_.of(replica_.weights()), buffers_copy_.of(replica_.buffers()),
          std::move(optimizer_state), replica_.tables().named(), std::move(residuals)};
}

void Recorder::finish_writing() {
  const InterruptionScope scope = interruptible_by(world_);
  const std::optional<std::int64_t> step = std::exchange(saved_step_, std::nullopt);
  failures_.guard("saving", [&] {
    if (folder_) folder_->finish_writing();
  });
  failures_.settle();
  saved_step_ = step;
}

void Recorder::append(std::string_view row) {
  if (!wants_rows()) return;
  rows_.append(row);
  if (!folder_) return;
  failures_.attempt("writing metrics", [&] {
    tag_as_running();
    folder_->metrics().flush_if_due();
  });
  // Not while the ranks still take this step for saved, which only `finish_writing` can undo on all.
  if (step_of(row) != saved_step_) failures_.guard("saving", [&] { folder_->check_writing(); });
}

void Recorder::flush() {
  const InterruptionScope scope = interruptible_by(world_);
  if (folder_) failures_.guard("writing metrics", [&] { folder_->metrics().flush(); });
}

void Recorder::restore_usage(std::int64_t steps) {
  if (step_of(dropped_usage_) != steps || rows_.text().find(dropped_usage_) != std::string::npos) return;
  append(dropped_usage_);
  flush();
}

void Recorder::plot_step(const StepResult& step, const Tally& tally, Duration time) {
  if (wants_points()) plot(stretch_.add(step, tally, time));
}

void Recorder::plot_scores(std::string_view curves, std::int64_t step, const Evaluation& means) {
  if (wants_points()) plot(point_of(curves, step, means));
}

void Recorder::complete_curves() {
  const InterruptionScope scope = interruptible_by(world_);
  plot(stretch_.close());
  if (folder_) folder_->events().flush();
}

void Recorder::plot(std::optional<Point> point) {
  constexpr std::size_t kept_points = 1024;
  if (!point) return;
  if (folder_) return folder_->events().add(*std::move(point));
  recent_points_.push_back(*std::move(point));
  if (recent_points_.size() > kept_points) recent_points_.pop_front();
}

void Recorder::drop_rows_after(std::uint64_t end) {
  if (end >= rows_.end()) return;
  rows_.drop_after(end);
  if (folder_) folder_->metrics().distrust_file();
}

}  // namespace gradwire::train
