#include "train/strategies/status_window.hpp"

#include <algorithm>
#include <utility>

namespace gradwire::train {
namespace {

bool needs_meeting(const Status& status) { return status.stop || status.failed || status.lacks_metrics; }

}  // namespace

StatusWindow::StatusWindow(Communicator& world, StatusExchange& statuses, std::int64_t staleness)
    : world_(world), statuses_(statuses), staleness_(std::min(staleness, max_staleness)) {}

std::optional<Status> StatusWindow::post(Status own) {
  own.lacks_metrics = !statuses_.knows_metrics_of(own.tally);
  wants_meeting_ = wants_meeting_ || needs_meeting(own);
  const bool waits = wants_meeting_ || own.tally.samples == 0;
  own.waiting = waits ? 1 : 0;

  Entry& entry = entries_.emplace_back(Entry{.own = std::move(own)});
  statuses_.encode(entry.own, entry.words);
  entry.sum = world_.allreduce_async(std::span{entry.words});
  ++in_flight_;
  receive(waits ? 0 : staleness_);
  return waits ? std::optional(entry.all) : std::nullopt;
}

void StatusWindow::receive(std::size_t most_in_flight) {
  for (; in_flight_ > 0; --in_flight_) {
    Entry& oldest = entries_[entries_.size() - in_flight_];
    if (in_flight_ <= most_in_flight && !oldest.sum.done()) return;
    oldest.sum.wait();
    oldest.all = statuses_.decode(oldest.own, oldest.words);
    wants_meeting_ = wants_meeting_ || needs_meeting(oldest.all);
    stop_ = stop_ || oldest.all.stop;
  }
}

void StatusWindow::complete() {
  receive(0);
  for (Entry& entry : entries_) {
    if (entry.all.lacks_metrics) entry.all = statuses_.combine(entry.own);
  }
  wants_meeting_ = false;
}

std::optional<Status> StatusWindow::take_oldest() {
  if (entries_.size() == in_flight_ || entries_.front().all.lacks_metrics) return std::nullopt;
  Status all = std::move(entries_.front().all);
  entries_.pop_front();
  return all;
}

Status StatusWindow::take_latest() {
  Status all = std::move(entries_.back().all);
  entries_.pop_back();
  return all;
}

bool StatusWindow::take_stop() { return std::exchange(stop_, false); }

}  // namespace gradwire::train
