#include "train/observing/pace_judge.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "data/order.hpp"

namespace gradwire::train {
namespace {

constexpr double fewest_steps = 4;
constexpr double most_steps = 10'000;
// A difference counts from this part of a step, and from this many seconds: rank 0 also keeps the log.
constexpr double worthwhile_part = 0.05;
constexpr double worthwhile_time = 100e-6;
constexpr std::size_t longest_patience = 16 * PaceJudge::persistence;
// Larger batches are shared in the same proportions. Doubles count this far with room to spare.
constexpr std::int64_t largest_batch = std::int64_t{1} << 40U;

double nth_smallest(std::vector<double> values, std::size_t place) {
  std::ranges::nth_element(values, values.begin() + static_cast<std::ptrdiff_t>(place));
  return values[place];
}

/// Of two it is the smaller.
double median(const std::vector<double>& values) { return nth_smallest(values, (values.size() - 1) / 2); }

template <class Items, class Projection>
std::vector<double> each(const Items& items, const Projection& projection) {
  std::vector<double> values(std::size(items));
  std::ranges::transform(items, values.begin(), std::identity{}, projection);
  return values;
}

/// With no core to spare, a rank may have to share one for long while another rank has one to itself.
double alarming_ratio(double crowding) {
  return (crowding < 1 ? 1 : std::max(2.0, std::ceil(crowding))) + 0.5;
}

}  // namespace

PaceJudge::PaceJudge(Options options)
    : options_(std::move(options)),
      least_share_(options_.granule == 1 ? 2 : 1),  // batch norm needs two samples
      window_(static_cast<std::int64_t>(fewest_steps)),
      is_named_(options_.crowding.size()) {
  options_.batch = std::min(options_.batch, largest_batch);
  const auto ranks = static_cast<int>(options_.crowding.size());
  for (int rank = 0; rank < ranks; ++rank)
    even_.push_back(share_of(options_.batch / options_.granule, rank, ranks).size());
  shares_ = even_;
}

bool PaceJudge::can_balance() const { return even_.back() >= least_share_ && even_.front() > least_share_; }

std::vector<PaceJudge::Laggard> PaceJudge::observe(std::span<const Timing> timings) {
  // Waits for a rank that was busy between two steps, as with a checkpoint, are no part of a step.
  const double step_time = std::max(std::ranges::min(each(timings, &Timing::elapsed)),
                                    std::ranges::max(each(timings, &Timing::working)));
  const auto fitting =
      static_cast<std::int64_t>(std::clamp(std::ceil(window_time / step_time), fewest_steps, most_steps));
  const bool was_too_short = 2 * std::exchange(window_, fitting) < fitting;
  if (!std::exchange(is_warm_, true) || was_too_short) return {};

  history_.push_back(window_of(timings, step_time));
  if (history_.size() > persistence) history_.pop_front();
  ++calm_;
  if (history_.size() < persistence) return {};
  std::vector<Laggard> laggards = find_laggards();
  if (options_.balance && can_balance() && std::ranges::all_of(history_, &Window::all_had_samples))
    rebalance();
  return laggards;
}

PaceJudge::Window PaceJudge::window_of(std::span<const Timing> timings, double step_time) {
  const auto has_worked = [](const Timing& timing) { return timing.samples > 0 && timing.working > 0; };
  const auto time_of_a_sample = [](const Timing& timing) { return timing.working / timing.samples; };
  std::vector<Timing> busy;
  std::ranges::copy_if(timings, std::back_inserter(busy), has_worked);
  Window window{.times = each(timings, &Timing::working),
                .ratios = std::vector<double>(timings.size(), 1),
                .slack = std::max(worthwhile_part * step_time, worthwhile_time),
                .all_had_samples = busy.size() == timings.size()};
  if (busy.empty()) return window;

  const double by_step = median(each(busy, &Timing::working));
  const double by_sample = median(each(busy, time_of_a_sample));
  for (std::size_t rank = 0; rank < timings.size(); ++rank) {
    const Timing& timing = timings[rank];
    if (has_worked(timing) && timing.working > by_step + window.slack)
      window.ratios[rank] = std::min(timing.working / by_step, time_of_a_sample(timing) / by_sample);
  }
  return window;
}

std::vector<PaceJudge::Laggard> PaceJudge::find_laggards() {
  std::vector<Laggard> laggards;
  for (std::size_t rank = 0; rank < shares_.size(); ++rank) {
    const std::vector<double> ratios =
        each(history_, [&](const Window& window) { return window.ratios[rank]; });
    // The trouble may have begun late in the oldest window, and a smaller share is about to hide it.
    if (is_named_[rank] || nth_smallest(ratios, 1) < alarming_ratio(options_.crowding[rank])) continue;
    is_named_[rank] = true;
    laggards.push_back({static_cast<int>(rank), median(ratios)});
  }
  std::ranges::stable_sort(laggards, std::greater{}, &Laggard::ratio);
  return laggards;
}

void PaceJudge::rebalance() {
  std::vector<double> times(shares_.size());
  for (std::size_t rank = 0; rank < times.size(); ++rank)
    times[rank] = median(each(history_, [&](const Window& window) { return window.times[rank]; }));
  const Shares fastest = fastest_shares(times);
  const bool pays = std::ranges::all_of(history_, [&](const Window& window) {
    return longest_time(fastest, window.times) + window.slack < std::ranges::max(window.times);
  });

  if (longest_time(even_, times) < longest_time(fastest, times) + history_.back().slack) {
    patience_ = persistence;
    adopt(even_);
  } else if (pays || unevenness(fastest) < unevenness(shares_)) {
    if (is_on_trial_ && unevenness(fastest) > unevenness(shares_))
      patience_ = std::min(2 * patience_, longest_patience);
    adopt(fastest);
  } else if (Shares trial = trial_shares(times); trial != shares_ && (is_on_trial_ || calm_ >= patience_)) {
    adopt(std::move(trial));
    is_on_trial_ = true;
  }
}

void PaceJudge::adopt(Shares shares) {
  if (shares == shares_) return;
  shares_ = std::move(shares);
  history_.clear();
  calm_ = 0;
  is_on_trial_ = false;
}

/// Starts a little below the proportional shares, and gives each further granule to whoever ends it first.
PaceJudge::Shares PaceJudge::fastest_shares(std::span<const double> times) const {
  const std::size_t ranks = times.size();
  std::vector<double> speeds(ranks);
  for (std::size_t rank = 0; rank < ranks; ++rank)
    speeds[rank] = static_cast<double>(shares_[rank]) / times[rank];
  std::int64_t left = options_.batch / options_.granule;
  const double time = static_cast<double>(left - least_share_ * std::ssize(times)) /
                      std::reduce(speeds.begin(), speeds.end());

  Shares shares(ranks);
  using Offer = std::pair<double, std::size_t>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](std::size_t rank) {
    offers.emplace(time_for(rank, shares[rank] + 1, times[rank]), rank);
  };
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    shares[rank] = std::max(least_share_, static_cast<std::int64_t>(time * speeds[rank]) - 1);
    left -= shares[rank];
    offer(rank);
  }
  for (; left > 0; --left) {
    const std::size_t rank = offers.top().second;
    offers.pop();
    ++shares[rank];
    offer(rank);
  }
  return shares;
}

/// With a small share, a fixed overhead makes a sound rank look slow by the sample. Only more work can tell.
PaceJudge::Shares PaceJudge::trial_shares(std::span<const double> times) const {
  Shares shares = shares_;
  const auto surplus = [&](std::size_t rank) { return shares[rank] - even_[rank]; };
  for (std::size_t rank = 0; rank < shares.size(); ++rank) {
    if (surplus(rank) >= 0) continue;
    std::size_t donor = 0;
    for (std::size_t other = 1; other < shares.size(); ++other) {
      if (surplus(other) > surplus(donor)) donor = other;
    }
    if (times[rank] > times[donor] + history_.back().slack) continue;
    const std::int64_t moved = std::min({shares[rank] / 4 + 1, -surplus(rank), surplus(donor)});
    shares[rank] += moved;
    shares[donor] -= moved;
  }
  return shares;
}

double PaceJudge::time_for(std::size_t rank, std::int64_t share, double time) const {
  const std::int64_t rest = rank + 1 == shares_.size() ? options_.batch % options_.granule : 0;
  return time * static_cast<double>(share * options_.granule + rest) /
         static_cast<double>(shares_[rank] * options_.granule + rest);
}

double PaceJudge::longest_time(const Shares& shares, std::span<const double> times) const {
  double longest = 0;
  for (std::size_t rank = 0; rank < shares.size(); ++rank)
    longest = std::max(longest, time_for(rank, shares[rank], times[rank]));
  return longest;
}

std::int64_t PaceJudge::unevenness(const Shares& shares) const {
  std::int64_t sum = 0;
  for (std::size_t rank = 0; rank < shares.size(); ++rank) sum += std::abs(shares[rank] - even_[rank]);
  return sum;
}

}  // namespace gradwire::train
