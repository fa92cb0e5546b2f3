#pragma once

// When queued work runs: only once the host waits for it, and then in the legal order that is most likely to
// show a missing dependency.

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <thread>

#include "cuda/stand_in/memory.hpp"

namespace gradwire::stand_in {

struct Queue;

/// A point in the GPUs' progress: how much of each stream's work has run. It includes all that this needs.
using Mark = std::map<std::shared_ptr<Queue>, std::uint64_t>;

[[nodiscard]] bool is_reached(const Mark& mark);
void forget_reached(Mark& mark);

struct Work {
  std::string name;
  std::function<bool()> run;
  Footprint footprint;
  /// A kernel's footprint is only what its arguments seem to point to.
  bool is_footprint_guessed = false;

  /// Its place among all work that was ever queued.
  std::uint64_t number = 0;
  /// Reached when it has run.
  Mark end;
  std::optional<std::chrono::steady_clock::time_point> waiting_since;
};

/// Who has asked in vain whether a mark is reached.
struct Polls {
  /// How much each thread had queued when it last asked.
  std::map<std::thread::id, std::uint64_t> askers;
  int count = 0;
  bool is_counted = false;
};

/// A stream.
struct Queue {
  Context& context;
  /// Ordered with the legacy default stream.
  bool is_blocking = true;
  int priority = 0;

  std::deque<Work> pending;
  std::uint64_t finished = 0;
  /// What the next work will come after.
  Mark end;
  Polls polls;
  bool is_running = false;
};

struct Schedule {
  /// Guards all queues and events. Work runs without it.
  std::mutex mutex;
  /// Those with pending work.
  std::vector<std::shared_ptr<Queue>> busy;
  std::uint64_t queued = 0;
  std::mt19937_64 random{options().seed};
};
Schedule& schedule();

/// Runs work until `goal` is reached, or nothing more can be done for it now.
void advance(std::unique_lock<std::mutex>& lock, const Mark& goal);

/// Whether this thread is inside queued work.
bool is_running_work();

}  // namespace gradwire::stand_in
