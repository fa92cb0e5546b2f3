#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "cluster/roster.hpp"

namespace gradwire {

/// The servers that the job goes on without. The set only grows.
class Retirements {
 public:
  explicit Retirements(const Roster& roster);

  /// These two are safe from any thread. Whoever sees a count sees its servers.
  [[nodiscard]] std::uint32_t count() const { return count_; }
  [[nodiscard]] bool contains(int rank) const;

  /// A shard of which `rank` has the only copy that is left, if there is one.
  [[nodiscard]] std::optional<int> shard_that_needs(int rank) const;

  void add(int rank);

  // A server adds another only when no worker can be reading from that one any more.

  void note_verdict(int rank, int worker) { verdicts_[rank].insert(worker); }
  [[nodiscard]] bool has_verdict(int rank) const { return verdicts_.contains(rank); }
  /// Adds those on whom all of `workers`, which are in order, have sent a verdict.
  void add_unanimous(std::span<const int> workers);

 private:
  const Roster& roster_;
  std::vector<std::atomic<bool>> retired_;  // by server
  std::atomic<std::uint32_t> count_{0};
  std::map<int, std::set<int>> verdicts_;
};

}  // namespace gradwire
