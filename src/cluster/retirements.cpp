#include "cluster/retirements.hpp"

#include <algorithm>

namespace gradwire {

Retirements::Retirements(const Roster& roster)
    : roster_(roster), retired_(static_cast<std::size_t>(roster.servers)) {}

bool Retirements::contains(int rank) const {
  if (rank < 0) return true;  // a holder that is no longer in the roster
  return roster_.is_server(rank) && retired_.at(static_cast<std::size_t>(rank - roster_.workers()));
}

std::optional<int> Retirements::shard_that_needs(int rank) const {
  for (int shard = 0; shard < roster_.shards(); ++shard) {
    bool has_other_copy = false;
    for (int copy = 0; copy < roster_.replicas; ++copy) {
      const int holder = roster_.holder(shard, copy);
      has_other_copy |= holder != rank && !contains(holder);
    }
    if (!has_other_copy) return shard;
  }
  return std::nullopt;
}

void Retirements::add(int rank) {
  if (!retired_.at(static_cast<std::size_t>(rank - roster_.workers())).exchange(true)) ++count_;
}

void Retirements::add_unanimous(std::span<const int> workers) {
  for (const auto& [rank, senders] : verdicts_) {
    if (std::ranges::includes(senders, workers)) add(rank);
  }
}

}  // namespace gradwire
