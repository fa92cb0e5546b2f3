#pragma once

#include <cstdint>

namespace gradwire::ps {

/// What turns a gradient into a change of weights, besides the table's optimizer.
struct Update {
  double lr = 0;
  /// Multiplies the gradient first.
  double scale = 1;
  /// For a sparse table: the sender's steps so far, this one included. Since it comes from the worker, a
  /// row's fate does not depend on the number of shards.
  std::int64_t step = 0;
};

}  // namespace gradwire::ps
