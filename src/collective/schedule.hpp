#pragma once

// Collectives as data. Each function says what one rank does, and knows nothing of bytes, links or time.

#include <cstdint>
#include <vector>

namespace gradwire {

struct Step {
  enum class Action : std::uint8_t {
    send,
    receive,  ///< Overwrites the block.
    reduce,   ///< Receives, and combines with the block. The lower rank's operand comes first.
  };

  Action action;
  int peer;
  int block;
};

/// Steps on a buffer that is cut into `blocks`. The result is as if they ran one by one, with a send taking
/// its block at once. The engine overlaps all steps that do not touch the same bytes.
///
/// A send may wait for its receive. So that no cycle of waits can form, a send and the receive that it meets
/// belong to the same round of the algorithm, and no round overwrites a block that it sends.
struct Schedule {
  int blocks = 1;
  std::vector<Step> steps;
};

/// Leaves the reduction of block `rank` on each rank.
Schedule ring_reduce_scatter(int rank, int size);

/// Spreads block `rank` of each rank to all.
Schedule ring_allgather(int rank, int size);

/// The two above, in turn. No allreduce sends fewer bytes, but it takes 2 (size - 1) rounds.
Schedule ring_allreduce(int rank, int size);

/// Recursive doubling: about log2(size) rounds, in each of which the whole buffer travels. On an empty buffer
/// it is a barrier.
Schedule doubling_allreduce(int rank, int size);

/// A binomial tree: log2(size) rounds, but the root sends the buffer in each.
Schedule tree_broadcast(int rank, int size, int root);

/// Each rank passes the buffer to the next. Pipelined, it takes hardly longer than one transfer.
Schedule chain_broadcast(int rank, int size, int root);

}  // namespace gradwire
