#include "collective/request.hpp"

#include <cstdint>
#include <limits>

#include "base/fail.hpp"

namespace gradwire {

std::span<std::byte> checked_bytes(const Request& request, const Signature& signature, int size) {
  const Buffer& values = request.values;
  const std::size_t element = size_of(values.dtype);
  const bool in_blocks =
      request.collective == Collective::reduce_scatter || request.collective == Collective::allgather;
  if (values.count > std::numeric_limits<std::ptrdiff_t>::max() / element) {
    fail("{}: {} elements do not fit in memory", signature.name(), values.count);
  }
  if (values.data == nullptr && values.count > 0) {
    fail("{}: the buffer of {} elements is null", signature.name(), values.count);
  }
  if (reinterpret_cast<std::uintptr_t>(values.data) % element != 0) {
    fail("{}: the buffer is not aligned for {}", signature.name(), to_string(values.dtype));
  }
  if (in_blocks && values.count % static_cast<std::size_t>(size) != 0) {
    fail("{}: {} elements do not divide among {} ranks", signature.name(), values.count, size);
  }
  if (request.root < 0 || request.root >= size) {
    fail("{}: the root is {}, but the ranks are 0 to {}", signature.name(), request.root, size - 1);
  }
  if (request.op > ReduceOp::max)
    fail("{}: {} is not a ReduceOp", signature.name(), static_cast<int>(request.op));
  return {static_cast<std::byte*>(values.data), values.count * element};
}

}  // namespace gradwire
