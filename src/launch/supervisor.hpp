#pragma once

#include <csignal>
#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "base/clock.hpp"
#include "launch/verdict.hpp"
#include "launch/worker.hpp"

namespace gradwire::launch {

/// Passes signals on to the workers, and brings all to an end once one has failed or the job is told to stop.
class Supervisor {
 public:
  /// `on_resize` is called when the terminal's size changes.
  Supervisor(std::deque<Worker>& workers, Duration grace, std::function<void()> on_resize);

  /// The signals that `run` handles. They must be blocked in every thread.
  static sigset_t handled_signals();

  /// Returns when no process is left, with the endings in their order. Rank and output are left out.
  std::vector<Ending> run();

  /// The signal by which the job was told to stop, or 0.
  [[nodiscard]] int interruption() const { return interruption_; }

 private:
  void wait_for_events();
  void on_report(int index);
  void on_signal(int number);
  void on_stop_signal(int number);
  void ask_to_stop(int number);
  void kill_by(Instant deadline);
  void signal_all(int number);

  std::deque<Worker>& workers_;
  const Duration grace_;
  const std::function<void()> on_resize_;
  const OwnedFd signals_ = watch_signals(handled_signals());

  std::vector<Ending> endings_;
  Ending::Pressure pressure_ = Ending::Pressure::none;
  std::set<int> stop_signals_sent_;
  int interruption_ = 0;
  Instant interrupted_at_;
  Instant terminate_at_ = Instant::max();
  Instant kill_at_ = Instant::max();
};

}  // namespace gradwire::launch
