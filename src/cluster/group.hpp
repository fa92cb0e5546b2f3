#pragma once

#include <cstddef>
#include <vector>

#include "cluster/roster.hpp"

namespace gradwire {

/// The workers of one communicator, which numbers them in its own way.
struct Group {
  /// All of the job's, as the job's rank `self` sees them.
  static Group of_all_workers(const Roster& roster, int self);

  [[nodiscard]] int size() const { return static_cast<int>(members.size()); }
  [[nodiscard]] int job_rank(int member) const { return members.at(static_cast<std::size_t>(member)); }
  [[nodiscard]] bool all_share_memory(const Roster& roster) const;

  /// Their ranks in the job.
  std::vector<int> members;
  /// This process's place among them; -1 on a server.
  int rank = 0;
};

}  // namespace gradwire
