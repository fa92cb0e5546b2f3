#pragma once

#include <cstdint>

#include "base/random.hpp"

namespace gradwire {

/// Arguments for `random_word`. Element i has the counter `first_counter + i`.
struct RandomRange {
  std::uint64_t key;
  std::uint64_t first_counter;
};

/// Where a thread's numbers come from outside a step.
struct Generator {
  std::uint64_t key = 0;
  std::uint64_t draws = 0;
};

Generator& thread_generator();

/// Fresh numbers for a tensor: by the calling thread's sample position if it has one, else from its
/// generator.
RandomRange next_random_range(std::int64_t count);

}  // namespace gradwire
