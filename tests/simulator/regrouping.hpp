#pragma once

// An elastic job on the simulated network. Its councils and its choice of a source of state are the shipped
// code. Its sessions are a table in which a step ends for a member once all members have contributed and can
// reach it.

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cluster/council/council.hpp"
#include "simulator/audit.hpp"
#include "simulator/network.hpp"
#include "train/elastic/succession.hpp"

namespace gradwire::simulator {

class ElasticJob {
 public:
  static constexpr Duration timeout = std::chrono::seconds(2);
  static constexpr Duration join_timeout = std::chrono::seconds(30);
  static constexpr int most_processes = 40;

  ElasticJob(int founders, std::uint64_t seed);

  void run_for(Duration time) { timeline_.run_until(timeline_.now() + time); }

  /// Stops `events` after some process has begun to regroup, or at `limit` if none does.
  void run_into_regrouping(int events, Duration limit);

  /// Processes are numbered in the order in which they started.
  void kill(int process);
  void stop(int process);
  void wake(int process);
  void cut(int from, int to);
  void reset(int one, int other) { network_.reset(one, other, Manner{}.name); }
  /// Wakes the stopped, and mends the network.
  void heal();
  /// Does nothing unless a member can invite it.
  void start_newcomer();

  [[nodiscard]] int processes() const { return static_cast<int>(processes_.size()); }
  [[nodiscard]] std::vector<int> living() const;
  /// Of the latest view that anybody knows.
  [[nodiscard]] std::vector<int> members() const;
  [[nodiscard]] bool is_regrouping() const;
  /// The steps that a process has applied, or taken over from another.
  [[nodiscard]] std::int64_t steps_of(int process) const { return std::ssize(processes_[process].weights); }
  /// Whether a job that has died out had lost half of a view, or all members that had its state.
  [[nodiscard]] bool has_lost_majority() const { return has_lost_majority_; }
  [[nodiscard]] bool has_lost_state() const { return has_lost_state_; }
  [[nodiscard]] const std::string& breach() const { return audit_.breach(); }

 private:
  enum class Phase : std::uint8_t { regrouping, gathering, training };

  struct Process {
    int number;
    std::unique_ptr<Transport> transport;
    std::unique_ptr<Council> council;
    Task* task = nullptr;
    Phase phase = Phase::gathering;
    /// That of its session. A newcomer has none.
    std::optional<wire::View> view;
    std::optional<std::uint32_t> wished_in;
    Council::Wish wish = wire::Standing::SHRINK;
    std::optional<SeatId> blamed;
    Instant since;
    Instant deadline = Instant::max();
    train::Standing standing;
    Weights weights;
  };

  struct Contribution {
    train::Standing standing;
    Weights weights;
    bool wants_growth = false;
  };
  /// By member. A gathering is step -1.
  using Round = std::map<SeatId, Contribution>;

  Process& start(std::unique_ptr<Listener> listener, const wire::View& view);
  void take_turn(Process& process, WaitSet& reasons);
  void regroup(Process& process);
  void work(Process& process);
  void finish_gathering(Process& process, const Round& round);
  void finish_step(Process& process, const Round& round);
  void give_up(Process& process);
  void begin_regrouping(Process& process, Council::Wish wish, std::optional<SeatId> blamed);

  Timeline timeline_;
  Network network_;
  Random random_;
  std::deque<Process> processes_;
  std::set<std::pair<int, int>> cuts_;
  std::map<std::pair<std::uint32_t, std::int64_t>, Round> rounds_;
  Audit audit_;
  bool has_lost_majority_ = false;
  bool has_lost_state_ = false;
};

}  // namespace gradwire::simulator
