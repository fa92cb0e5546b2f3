#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "base/fail.hpp"

namespace gradwire::train {

/// A mutex that threads get in the order in which they asked, so that one in a tight loop starves no other.
class TurnLock {
 public:
  /// Throws if this thread has it already, as it may in a log's sink or in a Python signal handler.
  void lock() {
    std::unique_lock lock(mutex_);
    if (owner_ == std::this_thread::get_id())
      fail("weights cannot be taken by a thread that is in the middle of changing or taking them");
    const std::uint64_t ticket = tickets_++;
    next_.wait(lock, [&] { return serving_ == ticket; });
    owner_ = std::this_thread::get_id();
  }

  void unlock() {
    const std::lock_guard lock(mutex_);
    owner_ = {};
    ++serving_;
    next_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable next_;
  std::uint64_t tickets_ = 0;
  std::uint64_t serving_ = 0;
  std::thread::id owner_;
};

}  // namespace gradwire::train
