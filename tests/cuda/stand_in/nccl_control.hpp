#pragma once

// For tests: what the stand-in for NCCL was asked, and ways to make it fail. Its ranks are threads of one
// process.

#include <cstdint>
#include <string>
#include <vector>

#include <nccl.h>

namespace gradwire::stand_in {

/// One call of ncclCommInitRankConfig. A variable that was not set is empty.
struct NcclInit {
  int rank = 0;
  int ranks = 0;
  int device = 0;
  bool blocking = true;
  std::string net_name;
  /// NCCL_ALGO, NCCL_NET_PLUGIN and NCCL_TUNER_PLUGIN.
  std::string algorithm, net_plugin, tuner_plugin;
};

struct NcclRecord {
  std::vector<NcclInit> inits;
  /// Kernels that were queued on a stream and that have run to their end, summed over the ranks.
  std::uint64_t queued = 0;
  std::uint64_t completed = 0;
  std::uint64_t aborts = 0;
  /// Neither destroyed nor aborted.
  int live_communicators = 0;
};
NcclRecord nccl_record();

/// From now on the init of `rank` ends with `result`, or never if that is ncclInProgress. Its peers wait for
/// it until they are aborted.
void spoil_nccl_init(int rank, ncclResult_t result);

/// The live communicators of `rank` report this asynchronous error, and their collectives hang. With
/// ncclSuccess they hang and report nothing.
void break_nccl(int rank, ncclResult_t error);

/// As in a new process: no record, no spoilt init, and NCCL_NET_PLUGIN is yet to be read.
void reset_nccl();

}  // namespace gradwire::stand_in
