#include "simulator/timeline.hpp"

#include <algorithm>
#include <utility>

#include "base/random.hpp"

namespace gradwire::simulator {
namespace {

// Even a turn that does nothing moves the clock, so a task that never sleeps cannot stop it.
constexpr Duration shortest_turn = std::chrono::nanoseconds(100);

constexpr auto is_later = [](const auto& one, const auto& other) {
  return one.when != other.when ? one.when > other.when : one.number > other.number;
};

}  // namespace

Task& Timeline::spawn(int process, std::function<void(WaitSet&)> take_turn) {
  return tasks_.emplace_back(Task{process, std::move(take_turn)});
}

void Timeline::wake(Task& task, Instant when) {
  if (when == Instant::max()) return;
  when = std::max({when, now(), task.busy_until}) + task.lag;
  if (when >= task.due) return;
  task.due = when;
  at(when, [this, &task] { give_turn(task); });
}

void Timeline::at(Instant when, std::function<void()> event) {
  events_.push_back({std::max(when, now_), numbered_++, std::move(event)});
  std::push_heap(events_.begin(), events_.end(), is_later);
}

bool Timeline::step(Instant limit) {
  if (events_.empty() || events_.front().when > limit) {
    now_ = std::max(now_, limit);
    return false;
  }
  std::pop_heap(events_.begin(), events_.end(), is_later);
  const Event event = std::move(events_.back());
  events_.pop_back();
  now_ = event.when;
  event.happen();
  return true;
}

void Timeline::run_until(Instant limit) {
  while (step(limit)) {
  }
}

void Timeline::give_turn(Task& task) {
  if (task.due != now_) return;  // an earlier reason has overtaken this one
  task.due = Instant::max();
  if (task.is_stopped) return;
  if (now_ < task.busy_until) return wake(task);
  WaitSet reasons;
  running_ = &task;
  spent_ = shortest_turn;
  ++task.turns;
  task.take_turn(reasons);
  task.busy_until = now();
  trace_ = random_word(random_word(trace_, task.process), now().time_since_epoch().count());
  wake(task, reasons.deadline());
  running_ = nullptr;
  spent_ = {};
}

}  // namespace gradwire::simulator
