#include "collective/nccl/job.hpp"

namespace gradwire::nccl {
namespace {

using enum Step::Kind;

// Whoever would match an empty step knows that it is empty, and leaves it out too.
void add(Job& job, Step::Kind kind, std::span<std::byte> bytes, int peer = 0) {
  if (!bytes.empty()) job.steps.push_back({kind, bytes, peer});
}

// A rank's own block is no exception: within a group, NCCL copies what a rank sends to itself.
void add_for_each_block(Job& job, Step::Kind kind, const CallBuffer& operand, int ranks) {
  std::size_t start = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::size_t bytes = operand.counts.empty()
                                  ? operand.bytes.size() / static_cast<std::size_t>(ranks)
                                  : operand.counts[static_cast<std::size_t>(rank)] * size_of(job.dtype);
    add(job, kind, operand.bytes.subspan(start, bytes), rank);
    start += bytes;
  }
}

}  // namespace

// Only the root of a gather or a scatter has the operand with a block for each rank.
void Job::plan(const Call& call, int rank, int size) {
  dtype = call.signature.dtype;
  op = call.signature.op;
  steps.clear();
  const CallBuffer& values = call.values;
  const int root = call.signature.root;
  const bool is_even = values.counts.empty();
  switch (call.signature.collective) {
    case Collective::allreduce:
      return add(*this, all_reduce, values.bytes);
    case Collective::reduce_scatter:
      return is_even ? add(*this, reduce_scatter, values.bytes)
                     : add_for_each_block(*this, reduce, values, size);
    case Collective::allgather:
      return is_even ? add(*this, all_gather, values.bytes)
                     : add_for_each_block(*this, broadcast, values, size);
    case Collective::reduce:
      return add(*this, reduce, values.bytes, root);
    case Collective::broadcast:
      return add(*this, broadcast, values.bytes, root);
    case Collective::gather:
      add(*this, send, call.input.bytes, root);
      return add_for_each_block(*this, receive, values, size);
    case Collective::scatter:
      add_for_each_block(*this, send, call.input, size);
      return add(*this, receive, values.bytes, root);
    case Collective::alltoall:
      add_for_each_block(*this, send, call.input, size);
      return add_for_each_block(*this, receive, values, size);
    case Collective::message:
      return add(*this, rank == root ? send : receive, values.bytes, 1 - rank);
    default:
      return;  // the others have no payload
  }
}

TrafficStats Job::traffic(int rank, int size) const {
  TrafficStats stats;
  const auto count = [&](std::size_t bytes, bool sends, bool receives) {
    stats.sent_bytes += sends ? bytes : 0;
    stats.received_bytes += receives ? bytes : 0;
  };
  for (const auto& [kind, bytes, peer] : steps) {
    const std::size_t lap = bytes.size() - bytes.size() / static_cast<std::size_t>(size);
    if (kind == all_reduce) count(2 * lap, true, true);
    if (kind == reduce_scatter || kind == all_gather) count(lap, true, true);
    if (kind == reduce) count(bytes.size(), rank != peer, rank != (peer + 1) % size);
    if (kind == broadcast) count(bytes.size(), (rank + 1) % size != peer, rank != peer);
    if (rank != peer) count(bytes.size(), kind == send, kind == receive);
  }
  return stats;
}

}  // namespace gradwire::nccl
