#pragma once

#include <cstddef>

#include "benchmarks/sweep.hpp"

namespace gradwire::bench {

struct P2pOptions : SweepOptions {
  P2pOptions() : SweepOptions{.min_bytes = 8, .max_bytes = std::size_t{2} << 20U, .step_factor = 8} {}

  /// Transfers in flight while bandwidth is measured.
  std::size_t window = 64;
};

/// Measures every size on each transport between two ranks, and prints on rank 0. Throws at the end if a byte
/// arrived wrong.
void run_p2p(const P2pOptions& options);

}  // namespace gradwire::bench
