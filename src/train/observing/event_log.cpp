#include "train/observing/event_log.hpp"

#include <algorithm>
#include <utility>

#include "base/interruption.hpp"
#include "base/thread.hpp"

namespace gradwire::train {

EventLog::EventLog(const WriterFolder& writer)
    : interval_(std::chrono::seconds{storage::is_remote(writer.run()) ? 10 : 1}), files_(writer) {}

EventLog::~EventLog() {
  if (!thread_.joinable()) return;
  if (is_behind_) flush();
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void EventLog::continue_after(std::int64_t step) {
  const std::scoped_lock lock(mutex_);
  restart_ = std::min(step, restart_.value_or(step));
  std::erase_if(points_, [&](const Point& point) { return point.step > step; });
  if (!thread_.joinable()) thread_ = start_thread("gw-events", [this] { serve(); });
}

void EventLog::add(Point point) {
  const std::scoped_lock lock(mutex_);
  points_.push_back(std::move(point));
  is_behind_ = true;
}

void EventLog::flush() {
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) return;
  const std::uint64_t ticket = ++flushes_asked_;
  is_behind_ = false;
  changed_.notify_all();
  while (!changed_.wait_for(lock, interruption_poll, [&] { return flushes_done_ >= ticket; })) {
    lock.unlock();  // the check is the host's code
    if (is_interrupted()) return;
    lock.lock();
  }
}

void EventLog::serve() {
  const InterruptionScope scope([this] { return is_ending_.load(); });
  std::unique_lock lock(mutex_);
  while (true) {
    const bool is_asked =
        changed_.wait_for(lock, interval_, [&] { return flushes_done_ < flushes_asked_ || is_ending_; });
    if (is_ending_) return;
    const std::uint64_t ticket = flushes_asked_;
    if (restart_) files_.go_back_to(*restart_);
    restart_.reset();
    files_.add(std::exchange(points_, {}));
    lock.unlock();
    if (is_asked || files_.has_unwritten_points()) write();
    lock.lock();
    flushes_done_ = ticket;
    changed_.notify_all();
  }
}

void EventLog::write() {
  try {
    files_.write();
  } catch (const std::exception& error) {
    if (!is_ending_) warning_.give(error);
  }
}

}  // namespace gradwire::train
