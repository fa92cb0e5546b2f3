#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include <gradwire/export.hpp>

namespace gradwire {

/// Collects the reasons for a thread to wake up. Polled objects add theirs; only the thread's owner sleeps.
class GRADWIRE_API WaitSet {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  /// Each adds one reason.
  void wake_on_readable(int descriptor) { descriptors_.push_back({descriptor, POLLIN, 0}); }
  void wake_on_writable(int descriptor) { descriptors_.push_back({descriptor, POLLOUT, 0}); }
  void wake_at(Instant instant) { deadline_ = std::min(deadline_, instant); }
  void wake_now() { deadline_ = Instant{}; }

  /// The earliest of the instants, for an owner that keeps time itself.
  [[nodiscard]] Instant deadline() const { return deadline_; }

  /// Sleeps until one of the reasons holds or a signal arrives, and then forgets them all. Not for modules.
  void sleep();

 private:
  std::vector<pollfd> descriptors_;
  Instant deadline_ = Instant::max();
};

}  // namespace gradwire
