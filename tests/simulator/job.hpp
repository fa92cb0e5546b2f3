#pragma once

#include <deque>
#include <utility>

#include "simulator/rank.hpp"

namespace gradwire::simulator {

/// A whole job on one thread. Nothing happens in it but while one of the `run` functions does.
class Job {
 public:
  explicit Job(Setup setup)
      : setup_(std::move(setup)), network_(timeline_, setup_.hosts, setup_.model, setup_.seed) {
    Random random(setup_.seed + 1);
    for (int rank = 0; rank < size(); ++rank) {
      const Duration delay(random.below(setup_.start_spread.count() + 1));
      ranks_.emplace_back(rank, setup_, timeline_, network_, now() + delay);
    }
  }

  [[nodiscard]] int size() const { return setup_.size(); }
  [[nodiscard]] Instant now() const { return timeline_.now(); }
  [[nodiscard]] const Setup& setup() const { return setup_; }
  Rank& operator[](int rank) { return ranks_.at(rank); }
  Timeline& timeline() { return timeline_; }
  Network& network() { return network_; }

  void run_for(Duration duration) { timeline_.run_until(now() + duration); }

  /// Returns whether all ranks have become idle in time.
  [[nodiscard]] bool run_until_idle(Duration limit = std::chrono::minutes(1)) {
    const Instant end = now() + limit;
    for (const Rank& rank : ranks_) {
      while (!rank.is_idle()) {
        if (!timeline_.step(end)) return false;
      }
    }
    return true;
  }

 private:
  Setup setup_;
  Timeline timeline_;
  Network network_;
  std::deque<Rank> ranks_;
};

}  // namespace gradwire::simulator
