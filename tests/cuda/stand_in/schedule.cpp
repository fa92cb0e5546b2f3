#include "cuda/stand_in/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace gradwire::stand_in {
namespace {

using Clock = std::chrono::steady_clock;

/// After this, work that still waits may be waiting for anything that a real GPU would long have run.
constexpr std::chrono::seconds patience{1};
constexpr std::size_t most_lookahead = 2048;

thread_local bool is_inside_work = false;

bool share_memory(const Work& one, const Work& other) {
  return std::ranges::find_first_of(one.footprint, other.footprint) != one.footprint.end();
}

/// One thread's attempt to reach a mark.
class Attempt {
 public:
  explicit Attempt(std::unique_lock<std::mutex>& lock) : lock_(lock) {}

  /// Tries one piece of work that `goal` needs, or one that overtakes it. False if there is none to try.
  bool step_towards(const Mark& goal) {
    const std::shared_ptr<Queue> queue = choose(goal);
    if (!queue) return false;
    if (!let_rival_overtake(queue)) run_next(queue);
    return true;
  }

  /// For when the goal needs work that waits for other streams.
  bool step_elsewhere() {
    if (declined_.empty()) return false;
    const bool is_overdue = std::ranges::any_of(declined_, [](const auto& queue) {
      return !queue->pending.empty() &&
             Clock::now() - queue->pending.front().waiting_since.value_or(Clock::now()) > patience;
    });
    // A step releases the lock, but then the loop ends.
    for (const std::shared_ptr<Queue>& queue : schedule().busy) {
      const auto partner = std::ranges::find_if(queue->pending, [&](const Work& work) {
        return is_overdue || work.name.find("nccl") != std::string::npos;
      });
      if (partner != queue->pending.end() && step_towards(partner->end)) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] bool can_run(const std::shared_ptr<Queue>& queue) const {
    if (queue->is_running || queue->context.failure != cudaSuccess) return false;
    if (declined_.contains(queue) || overtaken_.contains(queue)) return false;
    return std::ranges::all_of(queue->pending.front().end, [&](const auto& need) {
      return need.first == queue || need.first->finished >= need.second;
    });
  }

  /// A forgotten dependency is always on earlier work, so the latest goes first. Other seeds draw lots.
  [[nodiscard]] std::shared_ptr<Queue> choose(const Mark& goal) const {
    std::vector<std::shared_ptr<Queue>> ready;
    for (const auto& [queue, count] : goal) {
      if (queue->finished < count && can_run(queue)) ready.push_back(queue);
    }
    if (ready.empty()) return nullptr;
    std::ranges::sort(ready, std::greater{}, [](const auto& queue) { return queue->pending.front().number; });
    return ready[options().seed == 0 ? 0 : schedule().random() % ready.size()];
  }

  /// A rival was queued later, on another stream, uses the same allocation, and does not wait for this work.
  /// It goes first even if nobody needs it yet.
  bool let_rival_overtake(const std::shared_ptr<Queue>& queue) {
    const Work& work = queue->pending.front();
    for (const std::shared_ptr<Queue>& other : schedule().busy) {
      if (other == queue || &other->context != &queue->context) continue;
      auto rival = std::ranges::upper_bound(other->pending, work.number, {}, &Work::number);
      for (std::size_t seen = 0; rival != other->pending.end() && seen < most_lookahead; ++rival, ++seen) {
        const auto need = rival->end.find(queue);
        if (need != rival->end.end() && need->second > queue->finished) break;
        if (!share_memory(work, *rival)) continue;
        overtaken_.insert(queue);
        const bool has_stepped = step_towards(rival->end);
        overtaken_.erase(queue);
        if (has_stepped) return true;
        break;
      }
    }
    return false;
  }

  void run_next(const std::shared_ptr<Queue>& queue) {
    Work& work = queue->pending.front();
    queue->is_running = true;
    lock_.unlock();
    const bool is_done = run(work, queue->context);
    lock_.lock();
    queue->is_running = false;
    if (!is_done) {
      if (!work.waiting_since) work.waiting_since = Clock::now();
      declined_.insert(queue);
      return;
    }
    declined_.clear();
    queue->pending.pop_front();
    ++queue->finished;
    if (queue->pending.empty()) {
      std::erase(schedule().busy, queue);
      forget_reached(queue->end);  // or queues would keep each other alive
    }
  }

  bool run(Work& work, Context& context) {
    if (!memory_) memory_.emplace();
    for (const auto& allocation : work.footprint) {
      if (allocation->is_freed() && !work.is_footprint_guessed)
        misuse(fmt::format("memory was freed while {} was still queued to use it", work.name));
    }
    context_stack().push_back(&context);
    is_inside_work = true;
    const bool is_done = work.run();
    is_inside_work = false;
    context_stack().pop_back();
    for (const auto& allocation : work.footprint) allocation->check_guards(work.name);
    if (is_done) work.run = nullptr;  // what it holds is let go without the lock
    return is_done;
  }

  std::unique_lock<std::mutex>& lock_;
  std::optional<Arena::Opened> memory_;
  /// Queues whose next work has said "not yet" since anything last finished.
  std::set<std::shared_ptr<Queue>> declined_;
  std::set<std::shared_ptr<Queue>> overtaken_;
};

}  // namespace

bool is_reached(const Mark& mark) {
  return std::ranges::all_of(mark, [](const auto& need) { return need.first->finished >= need.second; });
}

void forget_reached(Mark& mark) {
  std::erase_if(mark, [](const auto& need) { return need.first->finished >= need.second; });
}

Schedule& schedule() {
  static auto* const instance = new Schedule;
  return *instance;
}

void advance(std::unique_lock<std::mutex>& lock, const Mark& goal) {
  Attempt attempt(lock);
  while (!is_reached(goal) && (attempt.step_towards(goal) || attempt.step_elsewhere())) {
  }
}

bool is_running_work() { return is_inside_work; }

}  // namespace gradwire::stand_in
