#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gradwire::bench {

/// What the benchmarks that go through a range of sizes share.
struct SweepOptions {
  std::size_t min_bytes = std::size_t{32} << 20U;
  std::size_t max_bytes = std::size_t{32} << 20U;
  std::size_t step_bytes = std::size_t{1} << 20U;
  /// Above 1, it replaces `step_bytes`.
  std::size_t step_factor = 1;
  /// Zero picks a number by size.
  int iterations = 0;
  int warmup_iterations = 5;
  bool check = true;
  /// "user" or "registered".
  std::string memory = "user";
  bool json = false;
};

/// Throws InvalidArgument.
std::vector<std::size_t> list_sizes(const SweepOptions& options);

/// By default as many as the programs in peers/ make.
int timed_calls(const SweepOptions& options, std::size_t bytes);

}  // namespace gradwire::bench
