#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collective/call.hpp"

namespace gradwire::nccl {

/// One call of NCCL's. Collectives work in place.
struct Step {
  enum class Kind : std::uint8_t { all_reduce, reduce_scatter, all_gather, reduce, broadcast, send, receive };

  Kind kind;
  std::span<std::byte> bytes;
  /// Or the root.
  int peer = 0;
};

/// What one rank asks of NCCL for a call: steps that run as one group. There may be none.
struct Job {
  /// The ranks must be known to agree on the call, and on its counts. Afterwards only its buffers are needed.
  void plan(const Call& call, int rank, int size);

  /// NCCL does not tell, so collectives count as what a ring would move.
  [[nodiscard]] TrafficStats traffic(int rank, int size) const;

  DType dtype{};
  ReduceOp op{};
  std::vector<Step> steps;
};

}  // namespace gradwire::nccl
