#include "turns.hpp"

#include <chrono>

#include "errors.hpp"

namespace gradwire::python {
namespace {

constexpr std::chrono::milliseconds interrupt_interval{100};

}  // namespace

Turn::Turn(Turns& turns) : turns_(turns), is_outermost_(turns.holder_ != std::this_thread::get_id()) {
  if (!turns.are_of_this_process())
    throw Error(fmt::format("a forked child cannot use its parent's {}", turns.what_));
  if (is_inside_wait()) refuse("a signal's handler cannot make a call inside the wait that it interrupted");
  if (!is_outermost_) return;
  std::unique_lock lock(turns.mutex_, std::try_to_lock);
  if (!lock) {
    without_gil([&] {
      while (!lock.try_lock_for(interrupt_interval)) {
        if (!interrupted()) continue;
        if (turns.on_interrupt_) turns.on_interrupt_();
        throw Cancelled("interrupted while another thread was in a call");
      }
    });
  }
  turns.holder_ = std::this_thread::get_id();
  lock.release();
}

Turn::~Turn() {
  if (!is_outermost_) return;
  turns_.holder_ = std::thread::id{};
  turns_.mutex_.unlock();
}

}  // namespace gradwire::python
