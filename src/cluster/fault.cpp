#include "cluster/fault.hpp"

#include <utility>

#include "base/fail.hpp"

namespace gradwire {

void Fault::raise(std::string_view where) const {
  const std::string text = fmt::format("{}: {}", where, message);
  switch (kind) {
    case Kind::lost:
      throw PeerLost(rank, text);
    case Kind::mismatch:
      throw Mismatch(text);
    case Kind::timeout:
      throw Timeout(text);
    case Kind::cancelled:
      throw Cancelled(text);
    case Kind::other:
      break;
  }
  throw Error(text);
}

Fault lost_rank(int rank, std::string_view who, std::string_view cause) {
  return {Fault::Kind::lost, rank, fmt::format("lost {}: {}", who, cause)};
}

Fault different_calls(int rank, std::string_view call, int other_rank, std::string_view other_call) {
  if (other_rank < rank) {
    std::swap(rank, other_rank);
    std::swap(call, other_call);
  }
  return {
      .kind = Fault::Kind::mismatch,
      .message = fmt::format("rank {} called {}, but rank {} called {}. All ranks must make the same calls "
                             "in the same order.",
                             rank, call, other_rank, other_call)};
}

}  // namespace gradwire
