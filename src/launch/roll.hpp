#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "launch/verdict.hpp"
#include "launch/worker.hpp"

namespace gradwire::launch {

/// Follows an elastic job through the eras that its workers announce, and decides when one of them is lost
/// and when the job is over.
///
/// The *members* have been summoned to the newest era, and only they count. A *straggler* has had a place
/// only in older ones: it was stopped or cut off. A replacement has none until it is taken in.
class Roll {
 public:
  struct Listeners {
    std::function<bool()> can_replace;
    /// A worker has failed, and the job has not. If `replaces`, this adds a process in its seat.
    std::function<void(const Ending&, bool replaces)> on_loss;
  };

  /// Those of `processes` that come later are replacements.
  Roll(std::deque<Worker>& processes, const LaunchOptions& options, Listeners listeners);

  void on_summons(std::size_t index, std::uint64_t era);
  void on_era(std::size_t index, std::uint64_t era, bool is_rank_0);
  /// It has found no majority to regroup with, or no job to join.
  void on_timeout(std::size_t index);
  void on_ending(Ending ending);

  /// After each event, and at `next_deadline`. When no member is left, it kills the other workers.
  void review(bool is_stopping);
  [[nodiscard]] Instant next_deadline() const { return next_deadline_; }

  /// Whether a worker has announced an era. Until then the job is like any other.
  [[nodiscard]] bool is_elastic() const { return newest_.has_value(); }
  [[nodiscard]] bool is_over() const { return is_over_; }
  [[nodiscard]] bool has_failed() const;

  /// Whether it has a part in the verdict.
  [[nodiscard]] bool counts(const Ending& ending) const;

  /// The replacements that were still waiting to be taken in when the job ended.
  [[nodiscard]] int unused_replacements() const { return unused_replacements_; }

 private:
  struct Entry {
    /// The newest that it was summoned to, and the newest in which it was rank 0.
    std::optional<std::uint64_t> era;
    std::optional<std::uint64_t> led;
    /// When it became a straggler.
    std::optional<Instant> behind_since;
    bool is_expelled = false;
    bool has_given_up = false;
  };

  [[nodiscard]] bool is_member(std::size_t index) const { return entries_[index].era >= newest_; }
  [[nodiscard]] bool is_straggler(std::size_t index) const {
    return entries_[index].era && !is_member(index);
  }
  [[nodiscard]] std::vector<std::size_t> living_workers() const;
  [[nodiscard]] bool may_live_elsewhere() const;
  [[nodiscard]] bool has_succeeded() const;
  [[nodiscard]] bool is_deadlocked() const;
  bool is_due(Instant deadline);
  bool is_surely_out(std::size_t straggler);
  void declare_losses(bool may_replace);
  void expel_stragglers(const std::vector<std::size_t>& living);
  void conclude(const std::vector<std::size_t>& living);

  std::deque<Worker>& processes_;
  const std::size_t first_processes_;
  const bool one_machine_;
  const Listeners listeners_;

  /// One for each process.
  std::vector<Entry> entries_;
  std::optional<std::uint64_t> newest_;
  std::vector<Ending> endings_;
  /// Failures that may yet turn out to be the whole job's.
  std::vector<Ending> undeclared_;
  Instant next_deadline_ = Instant::max();
  bool is_over_ = false;
  int unused_replacements_ = 0;
};

}  // namespace gradwire::launch
