#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory_resource>
#include <vector>

#include "base/wait_set.hpp"

namespace gradwire::simulator {

/// A thread of a simulated process, with a core of its own. It takes turns, and sleeps between them on the
/// reasons that it has given. So code that forgets a reason hangs here too.
struct Task {
  int process = 0;
  std::function<void(WaitSet&)> take_turn;
  bool is_stopped = false;
  /// Each turn starts this much late.
  Duration lag{};

  // The timeline's own.
  std::uint64_t turns = 0;
  Instant due = Instant::max();
  Instant busy_until;
};

/// The virtual clock, which jumps from one event to the next.
class Timeline {
 public:
  static constexpr Instant origin = Instant{} + std::chrono::hours(1);

  /// The task lives as long as the timeline, and sleeps until it is woken.
  Task& spawn(int process, std::function<void(WaitSet&)> take_turn);
  void wake(Task& task, Instant when = {});

  /// Events of the same instant keep their order.
  void at(Instant when, std::function<void()> event);

  /// Runs the next event, or else moves the clock to `limit`. Returns whether there was one by then.
  bool step(Instant limit);
  void run_until(Instant limit);

  /// A running task is ahead of the others by what it has spent in this turn.
  [[nodiscard]] Instant now() const { return now_ + spent_; }
  void spend(Duration work) { spent_ += running_ != nullptr ? work : Duration{}; }
  [[nodiscard]] Task* running() const { return running_; }

  /// A hash of who has had a turn when, and for how long.
  [[nodiscard]] std::uint64_t trace() const { return trace_; }

 private:
  struct Event {
    Instant when;
    std::uint64_t number;
    std::function<void()> happen;
  };

  void give_turn(Task& task);

  Instant now_ = origin;
  Duration spent_{};
  Task* running_ = nullptr;
  std::uint64_t trace_ = 0;
  std::uint64_t numbered_ = 0;
  std::pmr::vector<Event> events_;  // a heap
  std::pmr::deque<Task> tasks_;
};

}  // namespace gradwire::simulator
