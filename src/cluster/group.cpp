#include "cluster/group.hpp"

#include <algorithm>
#include <numeric>

namespace gradwire {

Group Group::of_all_workers(const Roster& roster, int self) {
  Group group{std::vector<int>(static_cast<std::size_t>(roster.workers())),
              roster.is_server(self) ? -1 : self};
  std::iota(group.members.begin(), group.members.end(), 0);
  return group;
}

bool Group::all_share_memory(const Roster& roster) const {
  return std::all_of(members.begin() + 1, members.end(),
                     [&](int member) { return roster.share_memory(member, members.front()); });
}

}  // namespace gradwire
