#pragma once

#include "cluster/group.hpp"
#include "collective/algorithms.hpp"

namespace gradwire {

/// What the choice of an algorithm may know of a communicator's ranks. But for `rank`, all have the same.
struct Topology {
  static Topology of(const Group& group, const Roster& roster);

  int rank = 0;
  int size = 1;
  Hosts hosts{{0}};
  bool shares_memory = false;
  /// They share memory, and so few cores that a call takes as long as all its work, not as its longest path.
  bool is_crowded = false;
};

}  // namespace gradwire
