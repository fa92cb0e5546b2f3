#pragma once

#include <cstddef>
#include <span>

#include "collective/call.hpp"

namespace gradwire {

/// A call as the user made it.
struct Request {
  Collective collective;
  Buffer values{nullptr, 0, DType::uint8};
  Stream stream;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
};

/// The buffer of a call among `size` ranks. Throws InvalidArgument if any argument cannot be used.
std::span<std::byte> checked_bytes(const Request& request, const Signature& signature, int size);

}  // namespace gradwire
