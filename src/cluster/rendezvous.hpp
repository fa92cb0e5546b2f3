#pragma once

#include <optional>
#include <vector>

#include "cluster/carriers.hpp"
#include "cluster/job_config.hpp"
#include "cluster/roster.hpp"

namespace gradwire {

/// What a rank has once all ranks have met.
struct Assembly {
  Roster roster;
  std::vector<Carrier> carriers;
  /// Where they listen. A single rank has none.
  std::optional<Address> local;
};

/// Runs the rendezvous over real sockets. Blocks until all ranks have joined, or throws.
Assembly meet(const JobConfig& config);

}  // namespace gradwire
