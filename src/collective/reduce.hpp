#pragma once

#include <gradwire/communicator.hpp>

#include "transport/transport.hpp"

namespace gradwire {

/// The loop for `out[i] = op(left[i], right[i])` that suits this processor. `out` may be either operand.
/// Integers wrap around, and min and max keep a NaN.
Combiner::Function find_reducer(DType dtype, ReduceOp op);

}  // namespace gradwire
