#pragma once

#include "collective/call.hpp"

namespace gradwire {

/// A call as the user made it.
struct Request {
  /// The buffer that says of what type and on which device the call is.
  [[nodiscard]] ConstBuffer lead() const {
    const bool is_input = collective == Collective::gather || collective == Collective::send;
    return is_input ? ConstBuffer(input) : ConstBuffer(values);  // NOLINT(*-slicing): counts are not wanted
  }

  [[nodiscard]] bool is_message() const {
    return collective == Collective::send || collective == Collective::receive;
  }

  Collective collective;
  Blocks<Buffer> values;
  Stream stream;
  ReduceOp op = ReduceOp::sum;
  /// Of a send or a receive, the peer.
  int root = 0;
  Blocks<ConstBuffer> input;
};

/// Fills in the call's buffers, and its signature but for sequence, collective and algorithm. Throws
/// InvalidArgument if an argument cannot be used by this rank of `size`.
void translate(const Request& request, int rank, int size, Call& call);

}  // namespace gradwire
