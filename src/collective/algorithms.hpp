#pragma once

// The algorithms, each for any number of ranks. `reversed` and `there_and_back` make the other collectives of
// them.

#include <vector>

#include "collective/schedule.hpp"

namespace gradwire {

// These leave the reduction of block `rank` on each rank. All three send the fewest bytes possible.

/// size - 1 rounds, with the two neighbours alone.
RankSchedule ring_reduce_scatter(int rank, int size);

/// Recursive halving, in ceil(log2(size)) rounds. The distances are not powers of two but halve the ring, so
/// no rank has to sit out (Träff, "Optimal, non-pipelined reduce-scatter and allreduce algorithms", 2024).
RankSchedule halving_reduce_scatter(int rank, int size);

/// Each block goes straight to its rank, so no round waits for another.
RankSchedule direct_reduce_scatter(int rank, int size);

// These leave the reduction of the one block on `root`.

/// A binomial tree: log2(size) rounds, in each of which the root gets the whole buffer.
RankSchedule tree_reduce(int rank, int size, int root);

/// Each rank passes the buffer to the next. Pipelined, it takes hardly longer than one transfer.
RankSchedule chain_reduce(int rank, int size, int root);

/// All send straight to the root.
RankSchedule star_reduce(int rank, int size, int root);

/// Both halves go the same way round, so a rank sends on one connection, whose window stays open.
RankSchedule ring_allreduce(int rank, int size);

/// Recursive doubling: about log2(size) rounds, in each of which the whole buffer travels. On an empty buffer
/// it is a barrier.
RankSchedule doubling_allreduce(int rank, int size);

// These go from one buffer to another. A send names its block of the first, and a receive of the second.

RankSchedule direct_gather(int rank, int size, int root);
RankSchedule direct_alltoall(int rank, int size);

/// The ranks of each host, in rising order.
using Hosts = std::vector<std::vector<int>>;

/// Within each host first. The first `leaders` ranks there each get a share of the buffer, and allreduce it
/// with their counterparts on the other hosts by `across`. No host may have fewer ranks than that.
RankSchedule two_level_allreduce(int rank, const Hosts& hosts, int leaders,
                                 RankSchedule (*across)(int rank, int size));

/// To one rank of each host first, and among those by the same algorithm.
RankSchedule two_level_reduce(int rank, const Hosts& hosts, int root,
                              RankSchedule (*reduce)(int rank, int size, int root));

}  // namespace gradwire
