#pragma once

#include <set>
#include <vector>

#include "base/clock.hpp"
#include "launch/verdict.hpp"
#include "launch/worker.hpp"

namespace gradwire::launch {

/// This machine's processes of one role, which are brought to an end together.
class Crew {
 public:
  /// `grace` is the time between a signal to stop and SIGKILL.
  explicit Crew(Duration grace) : grace_(grace) {}

  void add(Worker& member) { members_.push_back(&member); }

  [[nodiscard]] bool all_ended() const;
  [[nodiscard]] bool all_gone() const;
  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] std::size_t failures() const;
  [[nodiscard]] Ending::Pressure pressure() const { return pressure_; }
  [[nodiscard]] bool was_asked_to_stop() const { return !stop_signals_sent_.empty(); }

  void signal(int number);
  /// Sends each such signal once.
  void ask_to_stop(int number);

  void terminate_by(Instant deadline);
  void kill_by(Instant deadline);
  [[nodiscard]] Instant next_deadline() const;
  void meet_deadlines();

 private:
  Duration grace_;
  std::vector<Worker*> members_;
  Ending::Pressure pressure_ = Ending::Pressure::none;
  std::set<int> stop_signals_sent_;
  Instant terminate_at_ = Instant::max();
  Instant kill_at_ = Instant::max();
};

}  // namespace gradwire::launch
