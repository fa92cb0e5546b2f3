#pragma once

#include "collective/call.hpp"

namespace gradwire {

/// A call as the user made it.
struct Request {
  /// The buffer that says of what type and on which device the call is.
  [[nodiscard]] ConstBuffer lead() const {
    return collective == Collective::gather ? ConstBuffer(input) : ConstBuffer(values);
  }

  Collective collective;
  Blocks<Buffer> values;
  Stream stream;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  Blocks<ConstBuffer> input;
};

/// Fills in the call's buffers, and its signature but for sequence, collective and algorithm. Throws
/// InvalidArgument if an argument cannot be used by this rank of `size`.
void translate(const Request& request, int rank, int size, Call& call);

}  // namespace gradwire
