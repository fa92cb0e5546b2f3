// A Run's part in a regrouping: when it asks for more workers, and how the ranks of a new era come to stand
// at the same place.

#include <algorithm>
#include <array>
#include <thread>

#include "accord/texts.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "cluster/job_config.hpp"
#include "collective/backstage.hpp"
#include "train/elastic/succession.hpp"
#include "train/run.hpp"
#include "train/setup/agreement.hpp"
#include "train/setup/options.hpp"
#include "train/storage/records.hpp"

namespace gradwire::train {

void Run::look_for_workers() {
  note_frozen_set();
  const bool is_short = world_.size() < options_.min_workers;
  if (!is_short && !replica_.has_newcomers()) return;
  synchronize();
  // Shards move by way of a checkpoint.
  if (rolls_back(options_)) save();
  if (is_short) save_if_sound();
  recorder_.finish_writing();
  if (!is_short || await_newcomers()) throw NewcomersWait{};
}

/// False if some rank asks to stop instead.
bool Run::await_newcomers() {
  constexpr std::chrono::milliseconds interval{20};
  const std::string shortage =
      fmt::format("{} of the {} workers that min_workers asks for", world_.size(), options_.min_workers);
  const bool leads = world_.rank() == 0;
  if (leads)
    log(LogLevel::warning, "after step {}, waiting for new workers with {}", progress_.steps, shortage);
  const JobConfig& config = Backstage::config(world_);
  const Instant deadline = Clock::now() + config.join_timeout;
  while (true) {
    // A rank that is alone never blocks in a collective, where this is asked otherwise.
    if (config.interrupted && config.interrupted()) fail<Cancelled>("step: interrupted");
    std::array<int, 3> news{replica_.wants_stop(), leads && world_.newcomers() > 0, Clock::now() >= deadline};
    world_.allreduce(std::span{news});
    const auto [stops, comes, is_late] = news;
    if (stops > 0 || comes > 0) return stops == 0;
    if (is_late > 0) {
      fail<Timeout>("step: no new worker has come, and there are only {} ({})", shortage,
                    name_of(Setting::join_timeout));
    }
    std::this_thread::sleep_for(interval);
  }
}

/// A checkpoint does not say what is frozen, since a program that resumes goes through its phases again.
void Run::note_frozen_set() {
  if (!rolls_back(options_) || !recorder_.has_saved(progress_.steps)) return;
  trainable_after_[progress_.steps] = replica_.trainable_set();
  if (std::ssize(trainable_after_) > options_.kept_checkpoints + 1)
    trainable_after_.erase(trainable_after_.begin());
}

void Run::begin_tentative() {
  if (options_.elastic) confirmed_ = {progress_, recorder_.rows_end()};
}

void Run::leave() {
  record_whole_steps();
  open_steps_.clear();
  lap_start_.reset();
  failures_.abandon();  // what failed will be done again
  if (confirmed_) {
    progress_ = confirmed_->progress;
    has_undone_ = true;
    recorder_.drop_rows_after(confirmed_->rows_end);
  }
  begin_tentative();  // the source's rows may arrive without its weights
  replica_.leave();
}

Reunion Run::reunite(Communicator& job, std::int64_t calls) {
  world_ = job.duplicate();
  require_same_setup(world_, replica_.model(), optimizer_, options_, Occasion::regrouping);

  std::vector<Standing> standings(world_.size());
  if (has_state_) standings[world_.rank()] = {progress_.steps, progress_.epochs, calls};
  world_.allgather(Buffer{standings.data(), std::span{standings}.size_bytes(), DType::uint8});
  const std::optional<int> source = choose_source(standings);
  if (!source) fail<Error>("Trainer: all workers were lost before this new one had their state");

  tracer_.regroup();
  replica_.regroup();
  replica_.tables().hand_over();
  if (rolls_back(options_)) {
    const Progress saved = recorder_.roll_back();
    if (trainable_after_.contains(saved.steps)) replica_.set_trainable(trainable_after_.at(saved.steps));
    replica_.follow(0, saved.steps, Replica::Transfer::none);
    progress_ = saved;
    unreported_step_.reset();
    trainable_after_.erase(trainable_after_.upper_bound(saved.steps), trainable_after_.end());
  } else {
    follow(*source, standings);
  }
  has_state_ = true;
  has_undone_ = false;
  confirm();
  replica_.complete_update(progress_.steps);
  return reunion_of(standings);
}

void Run::follow(int source, std::span<const Standing> standings) {
  const Standing& newest = standings[source];
  const Texts texts = broadcast_texts(world_, {to_json(progress_), to_json(last_step_)}, source);
  std::array<int, 2> loose_ends{unreported_step_ == newest.steps, has_undone_};
  world_.allreduce(std::span{loose_ends});
  const int unreported = loose_ends[0];
  const int undone = loose_ends[1];
  const std::int64_t saved_step = recorder_.take_over(source, newest.steps);
  const std::int64_t interval = options_.checkpoint_every;
  is_save_overdue_ = interval > 0 && saved_step / interval < newest.steps / interval;

  // A callback that only some ranks have finished may have changed their weights.
  const auto may_differ = [&](const Standing& standing) {
    return standing != newest || unreported + undone > 0;
  };
  Replica::Transfer transfer = Replica::Transfer::none;
  if (std::ranges::any_of(standings, may_differ)) transfer = Replica::Transfer::to_others;
  if (world_.rank() != source && may_differ(standings[world_.rank()]))
    transfer = Replica::Transfer::to_this_rank;
  replica_.follow(source, newest.steps, transfer);

  progress_ = progress_from_json(texts.at(0));
  last_step_ = step_from_json(texts.at(1));
  unreported_step_ = unreported > 0 ? std::optional(newest.steps) : std::nullopt;
}

}  // namespace gradwire::train
