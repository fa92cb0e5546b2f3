#pragma once

// What a reduction must give, worked out in doubles and wide integers, with none of the library's arithmetic.

#include <cstddef>
#include <vector>

#include <gradwire/communicator.hpp>

#include "simulator/seeds.hpp"

namespace gradwire::simulator {

using Bytes = std::vector<std::byte>;

struct Sample {
  /// One for each rank.
  std::vector<Bytes> inputs;
  Bytes reduced;
};

/// Inputs whose reduction has the same bits in any order, provided that halves are kept in float32 and
/// rounded once, and that an average of 8 or 32 bits does not overflow. Floating-point products take 17 ranks
/// at most, and sums 1,024.
Sample draw_sample(DType dtype, ReduceOp op, int ranks, std::size_t count, Random& random);

}  // namespace gradwire::simulator
