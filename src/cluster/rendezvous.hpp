#pragma once

#include <vector>

#include "cluster/carriers.hpp"
#include "cluster/job_config.hpp"
#include "cluster/roster.hpp"

namespace gradwire {

/// What a rank has once all ranks have met.
struct Assembly {
  Roster roster;
  std::vector<Carrier> carriers;
};

/// Runs the rendezvous over real sockets. Blocks until all ranks have joined, or throws.
Assembly meet(const JobConfig& config);

}  // namespace gradwire
