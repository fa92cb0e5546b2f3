#include "train/observing/pace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>

#include "base/log.hpp"
#include "collective/backstage.hpp"

namespace gradwire::train {
namespace {

std::vector<double> crowding_of(const Communicator& world) {
  const Roster& roster = Backstage::roster(world);
  std::map<std::string_view, double> machines;
  std::vector<double> crowding;
  for (const int member : Backstage::members(world)) {
    const auto [machine, is_new] = machines.try_emplace(roster[member].kernel_id);
    if (is_new) machine->second = roster.ranks_on_a_core(member);
    crowding.push_back(machine->second);
  }
  return crowding;
}

}  // namespace

Pace::Pace(Communicator& world, const TrainerOptions& options, std::int64_t batch)
    : world_(world),
      rank_(world.rank()),
      balances_(options.balance),
      compares_(world.size() > 1 && options.staleness == 0),
      granule_(options.reproducible ? options.micro_batch : 1),
      judge_(
          {batch, granule_, balances_, rank_ == 0 ? crowding_of(world) : std::vector<double>(world.size())}),
      window_{0, judge_.window()},
      shares_(judge_.shares()) {}

LoaderOptions Pace::steer(LoaderOptions options) {
  options.granule = granule_;
  if (balances_ && judge_.can_balance()) {
    options.share_of_next = [this, step = steps_](std::int64_t samples) mutable {
      return share_at(step++, samples);
    };
  }
  return options;
}

void Pace::note_step(const Share& share, const Lap& lap) {
  if (steps_++ < window_.begin) return;
  sums_.samples += share.batch.size();
  sums_.loading += share.loading_time;
  sums_.steps += lap;
}

void Pace::compare_if_due() {
  if (!compares_ || steps_ < window_.end) return;
  const std::vector<Timing> timings = gather_timings();
  if (rank_ == 0) warn_of(judge_.observe(timings));

  std::vector<std::int64_t> verdict = judge_.shares();
  verdict.push_back(judge_.window());
  world_.broadcast(std::span{verdict});
  const std::int64_t length = verdict.back();
  verdict.pop_back();
  if (verdict != shares_) plan_shares(verdict);
  const std::int64_t begin = std::max(steps_, shares_since_);
  window_ = {begin, begin + length};
}

/// Only rank 0 gets any.
std::vector<Timing> Pace::gather_timings() {
  const auto steps = static_cast<double>(window_.size());
  const Sums sums = std::exchange(sums_, {});
  const std::array own{static_cast<double>(sums.samples) / steps,
                       to_seconds(std::max(sums.loading, sums.steps.compute)) / steps,
                       to_seconds(std::max(sums.loading, sums.steps.compute + sums.steps.waiting)) / steps};
  std::vector<double> all(rank_ == 0 ? own.size() * world_.size() : 0);
  world_.gather(std::span{own}, std::span{all});
  std::vector<Timing> timings;
  for (std::size_t first = 0; first < all.size(); first += own.size())
    timings.push_back({all[first], all[first + 1], all[first + 2]});
  return timings;
}

void Pace::warn_of(std::span<const PaceJudge::Laggard> laggards) const {
  if (laggards.empty()) return;
  std::vector<int> others;
  for (const PaceJudge::Laggard& laggard : laggards.subspan(1)) others.push_back(laggard.rank);
  std::ranges::sort(others);
  const std::string rest = others.empty() ? "" : fmt::format(" Also slow: rank {}.", fmt::join(others, ", "));
  const char* remedy = balances_
                           ? "Its share of the batch follows its speed"
                           : "With --balance (TrainerOptions::balance) it gets a smaller share of the batch";
  if (!judge_.can_balance()) remedy = "The batch is too small for --balance to give it less";
  log(LogLevel::warning, "{} is slow: it takes {:.1f} times as long as the others, which wait for it.{} {}",
      world_.describe(laggards.front().rank), laggards.front().ratio, rest, remedy);
}

/// They start with the first step that no rank's loader can have begun.
void Pace::plan_shares(std::span<const std::int64_t> shares) {
  {
    const std::scoped_lock lock(mutex_);
    old_shares_ = std::exchange(shares_, {shares.begin(), shares.end()});
    shares_since_ = steps_ + static_cast<std::int64_t>(Loader::max_batches_ahead);
  }
  if (rank_ != 0) return;
  log(LogLevel::info, "the ranks' shares of the batch become {}", fmt::join(shares, " : "));
}

Range Pace::share_at(std::int64_t step, std::int64_t samples) const {
  const std::scoped_lock lock(mutex_);
  return share_of(samples, rank_, step < shares_since_ ? old_shares_ : shares_, granule_);
}

}  // namespace gradwire::train
