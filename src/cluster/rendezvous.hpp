#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cluster/carriers.hpp"
#include "cluster/job_config.hpp"
#include "cluster/roster.hpp"

namespace gradwire {

class Venue;

namespace wire {
class Invitation;
}

/// What a rank has once all ranks have met.
struct Assembly {
  Roster roster;
  std::vector<Carrier> carriers;
  /// Where they listen. A single rank has none.
  std::optional<Address> local;
  /// For a Council, if the job has just begun and can regroup, or if this process is a newcomer.
  std::unique_ptr<Listener> council_listener;
  /// A newcomer's way into the job. Its roster is of itself alone.
  std::shared_ptr<const wire::Invitation> invitation;
  /// Where the job must stay to be found, if it has met at no fixed address.
  std::shared_ptr<Venue> venue;
};

/// Runs the rendezvous over real sockets. Blocks until all ranks have joined, or throws. `config` gains
/// what was dealt or shared there.
Assembly meet(JobConfig& config);

/// The same for a later era, whose rank 0 listens already.
Assembly meet_again(const JobConfig& config, std::unique_ptr<Listener> listener);

/// Where to listen for those who dial `rendezvous`.
Address listening_address(const HostPort& rendezvous, const Exposure& exposure);

}  // namespace gradwire
