#include "collective/work.hpp"

#include <utility>

namespace gradwire {

Work::Work() noexcept = default;
Work::Work(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}
Work::Work(Work&& other) noexcept = default;

Work& Work::operator=(Work&& other) noexcept {
  const Work replaced(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Work::~Work() {
  if (!state_ || state_->awaited_ || !state_->origin_.is_this_process()) return;
  const bool is_unwinding = std::uncaught_exceptions() > state_->exceptions_at_start_;
  try {
    if (is_unwinding && !done()) state_->abandon();
    wait();
  } catch (const std::exception& error) {
    if (!is_unwinding) state_->overlook(error);
  }
}

bool Work::done() const { return !state_ || state_->done(); }

void Work::wait() {
  if (!state_) return;
  state_->origin_.check();
  state_->awaited_ = true;
  state_->wait();
}

}  // namespace gradwire
