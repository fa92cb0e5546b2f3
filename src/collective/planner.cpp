#include "collective/planner.hpp"

namespace gradwire {
namespace {

constexpr std::size_t small_in_shared_memory = std::size_t{16} << 10;
constexpr std::size_t small_on_a_network = std::size_t{64} << 10;

}  // namespace

Planner::Planner(int rank, int size, bool all_share_memory)
    : rank_(rank),
      size_(size),
      small_bytes_(all_share_memory ? small_in_shared_memory : small_on_a_network),
      doubling_(doubling_allreduce(rank, size)),
      ring_allreduce_(ring_allreduce(rank, size)),
      reduce_scatter_(ring_reduce_scatter(rank, size)),
      allgather_(ring_allgather(rank, size)) {}

Plan Planner::plan(const Call& call) {
  const std::span<std::byte> bytes = call.bytes;
  const auto ranks = static_cast<std::size_t>(size_);
  const bool small = bytes.size() <= small_bytes_;
  switch (call.signature.collective) {
    case Collective::split:
    case Collective::allreduce: {
      if (small) return {.main = {&doubling_, bytes, bytes.size()}};
      const std::size_t lines_in_block = (bytes.size() - 1) / (cache_line * ranks) + 1;
      return {.main = {&ring_allreduce_, bytes, lines_in_block * cache_line}};
    }
    case Collective::reduce_scatter:
      return {.main = {&reduce_scatter_, bytes, bytes.size() / ranks}};
    case Collective::allgather:
      return {.main = {&allgather_, bytes, bytes.size() / ranks}};
    case Collective::broadcast:
      broadcast_ = (small ? tree_broadcast : chain_broadcast)(rank_, size_, call.signature.root);
      // A call on a GPU is agreed on before it gets here.
      return {.agreement = {call.is_on_gpu() ? nullptr : &doubling_},
              .main = {&broadcast_, bytes, bytes.size()}};
    default:
      return {.agreement = {&doubling_}};
  }
}

}  // namespace gradwire
