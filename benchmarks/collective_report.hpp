#pragma once

#include "benchmarks/collective_cases.hpp"

namespace gradwire::bench {

/// Measures every case, and prints nccl-tests' table or JSON on rank 0. Throws at the end if a result was
/// wrong.
void report_collective(const CollectiveKind& kind, CollectiveOptions options);

}  // namespace gradwire::bench
