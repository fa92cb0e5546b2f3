#include "collective/topology.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>

namespace gradwire {

Topology Topology::of(const Group& group, const Roster& roster) {
  // A server's engine never runs, so any rank will do for it.
  Topology topology{std::max(group.rank, 0), group.size(), {}, group.all_share_memory(roster)};
  topology.is_crowded = topology.shares_memory && group.size() > 2 &&
                        roster.ranks_on_a_core(group.job_rank(0)) >= std::log2(group.size());
  std::map<std::string_view, std::size_t> numbers;
  for (int rank = 0; rank < group.size(); ++rank) {
    const auto [host, is_new] = numbers.try_emplace(roster[group.job_rank(rank)].host_id, numbers.size());
    if (is_new) topology.hosts.emplace_back();
    topology.hosts[host->second].push_back(rank);
  }
  return topology;
}

}  // namespace gradwire
