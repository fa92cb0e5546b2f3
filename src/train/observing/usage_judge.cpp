#include "train/observing/usage_judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "train/observing/usage_meter.hpp"

namespace gradwire::train {
namespace {

using Worker = Readings::Worker;

/// A cause is named from this share of a step.
constexpr double notable_share = 0.2;

double compute_of(const Worker* worker) { return worker->step.compute; }
double busy_of(const Worker* worker) { return worker->step.busy(); }
double waiting_of(const Worker* worker) { return worker->step.waiting; }
double total_of(const Worker* worker) { return worker->step.total(); }

/// Threads on a core. A GPU's worker has little use for its own.
double crowding_of(const Worker* worker) {
  const Readings::Machine& machine = worker->machine;
  if (machine.workers < 2 || worker->row.device != "cpu") return 0;
  return static_cast<double>(machine.threads) / machine.cores;
}

bool is_crowded(const Worker* worker) { return crowding_of(worker) >= 1 / (1 - notable_share); }

/// Workers that take turns on a core can make each other wait for so many times their own work.
double turns_of(const Worker* worker) {
  return is_crowded(worker) ? std::ceil(crowding_of(worker)) - 0.5 : 0;
}

std::string name_of(const Worker* worker) {
  return fmt::format("rank {} ({})", worker->row.rank, worker->row.host);
}

std::string as_time(double seconds) {
  if (seconds >= 1) return fmt::format("{:.1f} s", seconds);
  return fmt::format("{:.{}f} ms", seconds * 1e3, seconds >= 0.01 ? 0 : seconds >= 0.001 ? 1 : 3);
}

struct Verdict {
  Bottleneck bottleneck;
  std::string text;
};

/// Splits the mean step into a typical worker's computing and four kinds of loss, which add up to the rest.
class Judge {
 public:
  /// `workers` are the telling ones, of which there are some.
  Judge(const Readings& readings, std::vector<const Worker*> workers)
      : readings_(readings),
        workers_(std::move(workers)),
        slowest_(std::ranges::max(workers_, {}, compute_of)),
        typical_(median_worker()),
        most_crowded_(std::ranges::max(workers_, {}, crowding_of)),
        least_waiting_(std::ranges::min(workers_, {}, waiting_of)),
        exchange_(std::min(readings.exchange, waiting_of(least_waiting_))) {
    const double longest_busy = busy_of(std::ranges::max(workers_, {}, busy_of));
    // Waits for a rank that was busy between two steps, as in a callback, are no part of a step.
    step_ = std::max(total_of(std::ranges::min(workers_, {}, total_of)), longest_busy + exchange_);
    const double rest = step_ - exchange_ - compute_of(slowest_);
    loading_ = std::min(std::max(readings.starved, longest_busy - compute_of(slowest_)), rest);
    jitter_ = rest - loading_;
    lag_ = compute_of(slowest_) - compute_of(typical_);
  }

  [[nodiscard]] double step() const { return step_; }

  [[nodiscard]] Verdict verdict() const {
    // What taking turns on a core can explain is no evidence of anything else.
    const auto beyond_turns = [&](double loss, const Worker* worker) {
      return loss > turns_of(worker) * compute_of(typical_) ? loss : 0;
    };
    const double lag = beyond_turns(lag_, slowest_);
    const double exchange = beyond_turns(exchange_, most_crowded_);
    const double jitter = beyond_turns(jitter_, most_crowded_);
    const double worst = std::max({loading_, lag, exchange, jitter});

    if (worst < notable_share * step_) return is_crowded(most_crowded_) ? crowded() : compute_bound();
    if (worst == loading_) return starved();
    if (worst == lag) return slow_worker();
    if (worst == exchange && workers_.front()->group > std::ssize(workers_)) return lost_witness();
    if (worst == exchange && readings_.hosts > 1) return network();
    if (is_crowded(most_crowded_)) return crowded();
    return worst == exchange ? local_exchange() : slow_in_turns();
  }

 private:
  /// Of those with samples. Of two it is the faster.
  [[nodiscard]] const Worker* median_worker() const {
    std::vector<const Worker*> busy = workers_;
    std::erase_if(busy,
                  [&](const Worker* worker) { return worker->step.samples == 0 && worker != slowest_; });
    const auto middle = busy.begin() + (std::ssize(busy) - 1) / 2;
    std::ranges::nth_element(busy, middle, {}, compute_of);
    return *middle;
  }

  [[nodiscard]] std::string share(double seconds) const {
    return fmt::format("{:.0f}% of a step's {}", 100 * seconds / step_, as_time(step_));
  }

  [[nodiscard]] Verdict starved() const {
    const auto data_of = [](const Worker* worker) { return worker->step.data; };
    const Worker* worst = std::ranges::max(workers_, {}, data_of);
    const auto others = std::ranges::count_if(workers_, [&](const Worker* worker) {
      return worker != worst && 2 * data_of(worker) > data_of(worst);
    });
    return {Bottleneck::loader,
            fmt::format("The loader is the bottleneck: {} is starved of data for {}{}; try a local disk, or "
                        "prepare the samples ahead of the run.",
                        name_of(worst), share(data_of(worst)),
                        others > 0 ? fmt::format(", and {} more of the {} workers for over half as long",
                                                 others, workers_.size())
                                   : "")};
  }

  [[nodiscard]] Verdict slow_worker() const {
    const bool has_more = slowest_->step.samples * (1 - notable_share) > typical_->step.samples;
    std::string_view remedy = "see what else runs on its host";
    if (readings_.could_balance) remedy = "try --balance, or see what else runs on its host";
    if (has_more) remedy = "it has more samples, so share the batches evenly";
    return {
        Bottleneck::slow_worker,
        fmt::format(
            "A slow worker is the bottleneck: {} computes for {} a step, and a typical worker for {}; {}.",
            name_of(slowest_), as_time(compute_of(slowest_)), as_time(compute_of(typical_)), remedy)};
  }

  [[nodiscard]] Verdict slow_in_turns() const {
    return {Bottleneck::slow_worker,
            fmt::format(
                "A slow worker is the bottleneck, but not always the same one: waiting for the last takes "
                "{}; try samples of more equal cost or a larger batch, or see what else runs on the hosts.",
                share(jitter_))};
  }

  /// The least waiting is the exchange only if it is the least of all who took the step.
  [[nodiscard]] Verdict lost_witness() const {
    return {Bottleneck::unknown,
            fmt::format(
                "No bottleneck can be named: the workers spent {} waiting, either for the exchange or for "
                "a worker that was lost in the last steps.",
                share(exchange_))};
  }

  [[nodiscard]] Verdict network() const {
    return {
        Bottleneck::network,
        fmt::format("The network{} is the bottleneck: even {}, which waits least, spends {} on the exchange "
                    "over {}; try {}a larger batch{}, and check the links with `gradwire doctor`.",
                    readings_.servers > 0 ? ", with the servers behind it," : "", name_of(least_waiting_),
                    share(exchange_), least_waiting_->row.transport,
                    readings_.could_compress ? "--compress int8 or " : "",
                    readings_.servers > 0 ? " or more servers" : "")};
  }

  [[nodiscard]] std::string who_shares(const Worker* worker, int count) const {
    const auto all = std::ssize(readings_.workers);
    if (all == 1) return fmt::format("The worker and its servers are on one host, {}", worker->row.host);
    if (all == 2 && count == all) return fmt::format("Both workers are on one host, {}", worker->row.host);
    return fmt::format("{} {} workers are on one host, {}",
                       count == all ? "All" : fmt::format("{} of the", count), all, worker->row.host);
  }

  [[nodiscard]] Verdict crowded() const {
    const Readings::Machine& machine = most_crowded_->machine;
    return {Bottleneck::one_host,
            fmt::format("{}, where {} threads compete for {} {}; try more hosts, or fewer {}.",
                        who_shares(most_crowded_, machine.workers), machine.threads, machine.cores,
                        machine.cores == 1 ? "core" : "cores",
                        machine.workers > machine.cores ? "workers" : "threads")};
  }

  [[nodiscard]] Verdict local_exchange() const {
    return {
        Bottleneck::one_host,
        fmt::format("{}, whose cores and memory spend {} on the exchange over {}; try a larger batch{}.",
                    who_shares(least_waiting_, static_cast<int>(readings_.workers.size())), share(exchange_),
                    least_waiting_->row.transport, readings_.workers.size() > 1 ? ", or fewer workers" : "")};
  }

  [[nodiscard]] Verdict compute_bound() const {
    const bool has_gpus = slowest_->row.device != "cpu";
    return {
        Bottleneck::compute,
        fmt::format("The run is compute-bound: computing takes {}; to go faster, try {}.",
                    share(compute_of(slowest_)), has_gpus ? "more GPUs" : "more cores or hosts, or a GPU")};
  }

  const Readings& readings_;
  std::vector<const Worker*> workers_;
  const Worker* slowest_;
  const Worker* typical_;
  const Worker* most_crowded_;
  const Worker* least_waiting_;
  /// Seconds of the mean step: in the exchange itself, in all, and lost to loaders, to the slowest worker,
  /// and to whichever happens to be last.
  double exchange_;
  double step_ = 0;
  double loading_ = 0;
  double lag_ = 0;
  double jitter_ = 0;
};

/// `step` is how long its mean step would have taken if no rank had been busy between two.
WorkerUsage row_of(const Worker& worker, double step) {
  WorkerUsage row = worker.row;
  if (step <= 0) return row;
  row.data = worker.step.data / step;
  row.compute = worker.step.compute / step;
  row.waiting = std::max(1 - row.data - row.compute, 0.0);
  row.seconds *= step / worker.step.total();
  return row;
}

}  // namespace

Usage judge_usage(const Readings& readings) {
  std::vector<const Worker*> telling;
  for (const Worker& worker : readings.workers) {
    if (worker.is_telling && worker.step.total() > 0) telling.push_back(&worker);
  }
  Usage usage{.verdict =
                  fmt::format("There were too few steps to name a bottleneck, which takes {} in a row.",
                              Streak::warm_up + Streak::fewest_steps)};
  for (const Worker& worker : readings.workers) usage.workers.push_back(row_of(worker, worker.step.total()));
  if (telling.empty()) return usage;

  const Judge judge(readings, telling);
  for (const Worker* worker : telling)
    usage.workers[worker - readings.workers.data()] = row_of(*worker, judge.step());
  Verdict verdict = judge.verdict();
  usage.bottleneck = verdict.bottleneck;
  usage.verdict = std::move(verdict.text);
  return usage;
}

}  // namespace gradwire::train
