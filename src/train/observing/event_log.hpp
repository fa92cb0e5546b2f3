#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "train/observing/curve_warning.hpp"
#include "train/observing/event_files.hpp"

namespace gradwire::train {

/// Writes a run's event files from a thread of its own, once a second, or every ten on a remote store. So a
/// step makes no system call for them. A failure earns one warning, and the next round tries again.
class EventLog {
 public:
  explicit EventLog(const WriterFolder& writer);

  /// Writes the last points.
  ~EventLog();
  EventLog(const EventLog&) = delete;
  EventLog& operator=(const EventLog&) = delete;

  /// Nothing is written before the first call, and the files change only with the next point or `flush`.
  void continue_after(std::int64_t step);

  void add(Point point);

  /// Waits for a round that has all that came before, or until it is interrupted. Safe from any thread.
  void flush();

 private:
  void serve();
  void write();

  const Duration interval_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<std::int64_t> restart_;
  std::vector<Point> points_;
  std::uint64_t flushes_asked_ = 0;
  std::uint64_t flushes_done_ = 0;
  /// A point has come since the last `flush` began.
  bool is_behind_ = false;
  std::atomic<bool> is_ending_ = false;

  /// The thread has these two to itself.
  EventFiles files_;
  CurveWarning warning_;
  std::thread thread_;
};

}  // namespace gradwire::train
