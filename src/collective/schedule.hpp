#pragma once

// Collectives as data. A schedule says what one rank does, and knows nothing of bytes, links or time.

#include <span>
#include <vector>

namespace gradwire {

struct BlockRange {
  [[nodiscard]] int end() const { return first + count; }
  [[nodiscard]] bool overlaps(BlockRange other) const { return first < other.end() && other.first < end(); }

  int first = 0;
  int count = 0;
};

/// The blocks that go to a peer or come from it. With no blocks, nothing does.
struct Leg {
  [[nodiscard]] int count() const { return blocks.count + wrapped.count; }

  int peer = 0;
  BlockRange blocks;
  /// The rest of a range that runs past the last block and goes on at the first.
  BlockRange wrapped;
  /// Here the blocks hold an unfinished reduction, and not an input or a result.
  bool is_partial = false;
};

/// A send and a receive at once. The send takes its blocks before the receive changes any.
struct Round {
  Leg send;
  Leg receive;
  /// What arrives is combined with the blocks, the lower rank's operand first. Otherwise it overwrites them.
  bool reduces = false;
  /// This reduction is the blocks' last.
  bool completes = false;
};

/// Rounds on a buffer that is cut into `blocks`. The result is as if they ran one by one, but the engine
/// overlaps all that do not touch the same bytes.
///
/// A send may wait for its receive. So that no cycle of waits can form, the rounds of all ranks can be
/// numbered so that each send has the number of the receive that it meets.
struct RankSchedule {
  int blocks = 1;
  std::vector<Round> rounds;
};

/// The same messages backwards, as copies. That makes a broadcast of a reduce, an allgather of a
/// reduce-scatter, and a scatter of a gather.
RankSchedule reversed(RankSchedule schedule);

/// A reduce or reduce-scatter and then its reverse, which is an allreduce.
RankSchedule there_and_back(RankSchedule schedule);

/// Appends a schedule among `members`, which numbers them by their places there, on the blocks from
/// `first_block` on.
void append(RankSchedule& whole, const RankSchedule& part, std::span<const int> members, int first_block = 0);

/// Sets `is_partial` and `completes` in a whole schedule that leaves this rank the reduction of `results`.
RankSchedule with_stages(RankSchedule schedule, BlockRange results);

}  // namespace gradwire
