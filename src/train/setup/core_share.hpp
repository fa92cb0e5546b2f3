#pragma once

#include <span>
#include <string>
#include <vector>

#include <gradwire/communicator.hpp>

namespace gradwire::train {

/// The cores that one rank may use.
struct CoreClaim {
  /// The same for all ranks under one kernel, whatever containers they are in.
  std::string machine;
  /// Ranks with the same host name are taken to be under the same quota.
  std::string container;
  /// In ascending order.
  std::vector<int> cores;
  /// Fewer than there are `cores` if a quota applies.
  int usable = 1;
};

/// How many threads `own`, which is one of `all`, can run without taking another's part. At least one.
/// Each of `servers` first gets one core's worth.
int fair_threads(const CoreClaim& own, std::span<const CoreClaim> all,
                 std::span<const CoreClaim> servers = {});

/// Those of all of a job's processes.
struct JobClaims {
  /// A communicator's by rank, and then the job's others.
  std::vector<CoreClaim> workers;
  std::vector<CoreClaim> servers;
};

/// All ranks call it together.
JobClaims gather_claims(Communicator& world);

/// How many cores the job can keep busy on a machine where it has a process.
int cores_of(const std::string& machine, const JobClaims& claims);

/// This rank's fair number of threads among all of the job's processes. All ranks call it together.
GRADWIRE_API int share_cores(Communicator& world);

}  // namespace gradwire::train
