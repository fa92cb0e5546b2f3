#pragma once

#include <cstdint>

#include "kernels/random.hpp"

namespace gradwire {

/// A key for `random_word` from the calling thread's generator.
std::uint64_t next_random_key();

}  // namespace gradwire
