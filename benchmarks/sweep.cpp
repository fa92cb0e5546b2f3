#include "benchmarks/sweep.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace gradwire::bench {

std::vector<std::size_t> list_sizes(const SweepOptions& options) {
  constexpr std::size_t most_sizes = 100'000;
  if (options.min_bytes > options.max_bytes) {
    fail("--minbytes {} is above --maxbytes {}", options.min_bytes, options.max_bytes);
  }
  std::vector<std::size_t> sizes;
  for (std::size_t size = options.min_bytes; size <= options.max_bytes;) {
    if (sizes.size() == most_sizes)
      fail("that is over {} sizes: take larger steps, or --stepfactor", most_sizes);
    sizes.push_back(size);
    size = options.step_factor > 1 ? std::max<std::size_t>(size * options.step_factor, 1)
                                   : size + options.step_bytes;
  }
  return sizes;
}

int timed_calls(const SweepOptions& options, std::size_t bytes) {
  if (options.iterations > 0) return options.iterations;
  const std::size_t calls = (std::size_t{256} << 20U) / std::max<std::size_t>(bytes, 1);
  return static_cast<int>(std::clamp<std::size_t>(calls, 9, 300));
}

}  // namespace gradwire::bench
