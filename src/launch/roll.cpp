#include "launch/roll.hpp"

#include <algorithm>
#include <utility>

namespace gradwire::launch {
namespace {

// A member announces its summons before any can announce the era, but each by way of its own keeper.
constexpr Duration time_to_forward = std::chrono::seconds{1};

}  // namespace

Roll::Roll(std::deque<Worker>& processes, const LaunchOptions& options, Listeners listeners)
    : processes_(processes),
      first_processes_(processes.size()),
      one_machine_(options.nodes == 1),
      listeners_(std::move(listeners)),
      entries_(processes.size()) {}

void Roll::on_summons(std::size_t index, std::uint64_t era) {
  if (is_over_) return;
  Entry& entry = entries_[index];
  entry.era = std::max(entry.era.value_or(0), era);
  entry.behind_since.reset();
}

void Roll::on_era(std::size_t index, std::uint64_t era, bool is_rank_0) {
  if (is_over_) return;
  // Era 0 needs everybody. If a later one comes first, this machine is joining a job that ran elsewhere.
  if (!newest_ && era == 0) {
    for (std::size_t founder = 0; founder < first_processes_; ++founder) on_summons(founder, 0);
  }
  on_summons(index, era);
  if (is_rank_0) entries_[index].led = era;
  newest_ = std::max(newest_.value_or(0), era);
}

void Roll::on_timeout(std::size_t index) { entries_[index].has_given_up = true; }

void Roll::on_ending(Ending ending) {
  if (ending.seat.is_server) return;
  ending.was_expelled = entries_[ending.index].is_expelled && was_killed(ending);
  endings_.push_back(ending);
  if (ending.wait_status != 0 && ending.pressure == Ending::Pressure::none) undeclared_.push_back(ending);
}

void Roll::review(bool is_stopping) {
  next_deadline_ = Instant::max();
  if (!is_elastic() || is_over_) return;
  const bool is_finishing = has_succeeded();
  const std::vector<std::size_t> living = living_workers();
  if (is_deadlocked()) return conclude(living);
  if (std::ranges::any_of(living, [&](std::size_t index) { return is_member(index); }) ||
      (!is_finishing && !is_stopping && may_live_elsewhere())) {
    if (is_finishing) return;
    declare_losses(!is_stopping);
    if (!is_stopping) expel_stragglers(living);
  } else if (std::ranges::all_of(living,
                                 [&](std::size_t i) { return !is_straggler(i) || is_surely_out(i); })) {
    conclude(living);
  }
}

bool Roll::has_failed() const {
  return is_over_ &&
         std::ranges::any_of(endings_, [&](const Ending& e) { return e.wait_status != 0 && counts(e); });
}

// A member that is killed in the job's last moments is not missed, and so no era leaves it out. Rank 0 does
// count then, since it may not have written the results yet.
bool Roll::counts(const Ending& ending) const {
  if (!is_elastic() || ending.seat.is_server) return true;
  const bool is_outlived = was_killed(ending) && ending.pressure == Ending::Pressure::none &&
                           entries_[ending.index].led != newest_ && has_succeeded();
  return is_member(ending.index) && !is_outlived;
}

std::vector<std::size_t> Roll::living_workers() const {
  std::vector<std::size_t> living;
  for (std::size_t i = 0; i < processes_.size(); ++i) {
    if (!processes_[i].seat().is_server && !processes_[i].status()) living.push_back(i);
  }
  return living;
}

// Servers leave when no worker is left anywhere. Until then, starting them again would end the job.
bool Roll::may_live_elsewhere() const {
  const auto is_serving = [](const Worker& process) { return process.seat().is_server && !process.status(); };
  return !one_machine_ && std::ranges::any_of(processes_, is_serving);
}

bool Roll::has_succeeded() const {
  return std::ranges::any_of(endings_,
                             [&](const Ending& e) { return e.wait_status == 0 && is_member(e.index); });
}

// The members that live are then stopped or frozen, and would be waited for without end.
bool Roll::is_deadlocked() const {
  return one_machine_ && std::ranges::any_of(endings_, [&](const Ending& e) {
           return entries_[e.index].has_given_up && is_member(e.index);
         });
}

// If it is not, there is a review when it is.
bool Roll::is_due(Instant deadline) {
  if (Clock::now() >= deadline) return true;
  next_deadline_ = std::min(next_deadline_, deadline);
  return false;
}

bool Roll::is_surely_out(std::size_t straggler) {
  std::optional<Instant>& since = entries_[straggler].behind_since;
  if (!since) since = Clock::now();
  return is_due(*since + time_to_forward);
}

// An error may be one that all share, and then a replacement is of no use. That shows within moments: the
// others either regroup or fail too.
void Roll::declare_losses(bool may_replace) {
  for (const Ending& loss : std::exchange(undeclared_, {})) {
    const bool may_all_stop = have_stopped({&loss, 1}) && is_member(loss.index);
    if (was_killed(loss) || is_straggler(loss.index) ||
        (!may_all_stop && is_due(loss.time + time_to_notice))) {
      processes_[loss.index].kill();  // what it has left running
      listeners_.on_loss(loss, may_replace && listeners_.can_replace());
      entries_.resize(processes_.size());
    } else {
      undeclared_.push_back(loss);
    }
  }
}

// It may hold the rendezvous port and a GPU, so it goes before its replacement comes. If none would, it is
// left for whoever has stopped it.
void Roll::expel_stragglers(const std::vector<std::size_t>& living) {
  for (const std::size_t index : living) {
    if (!is_straggler(index) || !listeners_.can_replace() || !is_surely_out(index)) continue;
    if (!std::exchange(entries_[index].is_expelled, true)) processes_[index].kill();
  }
}

void Roll::conclude(const std::vector<std::size_t>& living) {
  is_over_ = true;
  next_deadline_ = Instant::max();
  const auto is_unused = [&](std::size_t index) { return index >= first_processes_ && !entries_[index].era; };
  for (const std::size_t index : living) {
    processes_[index].kill();
    if (is_unused(index)) ++unused_replacements_;
  }
  for (const Ending& loss : undeclared_) {
    if (is_unused(loss.index)) {
      ++unused_replacements_;  // it may have seen the job end before we did
    } else if (!counts(loss)) {
      listeners_.on_loss(loss, false);
    }
  }
}

}  // namespace gradwire::launch
