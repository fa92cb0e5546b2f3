#include "collective/method.hpp"

#include <algorithm>

namespace gradwire {
namespace {

using enum Method::Shape;

constexpr std::size_t kibibyte = 1024;

/// Up to this size, the number of rounds matters more than the bytes sent.
bool is_small(std::size_t bytes, const Topology& topology) {
  return bytes <= (topology.shares_memory ? 16 : 64) * kibibyte;
}

/// A ring's many rounds cost nothing once each of them carries this much.
bool fills_a_ring(std::size_t bytes, std::size_t ranks) {
  return ranks <= 3 || bytes / ranks >= 256 * kibibyte;
}

bool fits_one_step(std::size_t bytes, const Topology& topology) {
  return topology.size > 2 && bytes <= max_one_step_bytes / static_cast<std::size_t>(topology.size);
}

/// A GPU has no inbox for one step. A star combines the ranks in the same order, and so gives the same bits.
Method::Shape in_rank_order(const Signature& call) {
  return call.memory == Device::Kind::cpu ? one_step : star;
}

bool gains_from_two_levels(const Topology& topology) {
  return topology.hosts.size() > 1 && std::ssize(topology.hosts) < topology.size;
}

Method::Shape allreduce_among(std::size_t ranks, std::size_t bytes, const Topology& topology) {
  if (is_small(bytes, topology)) return doubling;
  return fills_a_ring(bytes, ranks) ? ring : halving;
}

Method for_allreduce(const Signature& call, std::size_t bytes, const Topology& topology) {
  const Method two_levels{allreduce_among(topology.hosts.size(), bytes, topology), true};
  switch (call.algorithm) {
    case Algorithm::ring:
      return {ring};
    case Algorithm::halving:
      return {halving};
    case Algorithm::doubling:
      return {doubling};
    case Algorithm::tree:
      return {tree};
    case Algorithm::direct:
      return {fits_one_step(bytes, topology) ? in_rank_order(call) : direct};
    case Algorithm::two_level:
      return two_levels;
    case Algorithm::automatic:
      break;
  }
  if (gains_from_two_levels(topology)) return two_levels;
  // Ranks that take turns on a core pay for each message and each wait. A star has the fewest of both, and a
  // tree spares the root's core.
  if (topology.is_crowded) return {is_small(bytes, topology) ? star : tree};
  if (topology.shares_memory && topology.size <= 8 && bytes <= kibibyte && fits_one_step(bytes, topology))
    return {in_rank_order(call)};
  return {allreduce_among(static_cast<std::size_t>(topology.size), bytes, topology)};
}

Method for_blocks(const Signature& call, std::size_t bytes, const Topology& topology) {
  if (call.algorithm == Algorithm::ring) return {ring};
  if (call.algorithm == Algorithm::direct) return {direct};
  if (call.algorithm == Algorithm::halving || call.algorithm == Algorithm::doubling) return {halving};
  return {fills_a_ring(bytes, static_cast<std::size_t>(topology.size)) ? ring : halving};
}

Method for_root(const Signature& call, std::size_t bytes, const Topology& topology) {
  if (call.algorithm == Algorithm::ring) return {ring};
  if (call.algorithm == Algorithm::tree) return {tree};
  if (call.algorithm == Algorithm::direct) return {star};
  // A chain needs more slices than ranks to be worth the wait for its first.
  const bool fills_a_chain =
      fills_a_ring(bytes, static_cast<std::size_t>(topology.size)) && !is_small(bytes, topology);
  return {fills_a_chain ? ring : tree,
          call.algorithm == Algorithm::two_level || gains_from_two_levels(topology)};
}

RankSchedule halving_allreduce(int rank, int size) {
  return there_and_back(halving_reduce_scatter(rank, size));
}

RankSchedule reduce_scatter_by(Method method, const Topology& topology) {
  const auto make = method.shape == ring      ? ring_reduce_scatter
                    : method.shape == halving ? halving_reduce_scatter
                                              : direct_reduce_scatter;
  return make(topology.rank, topology.size);
}

RankSchedule reduce_by(Method method, int root, const Topology& topology) {
  const auto make = method.shape == ring ? chain_reduce : method.shape == tree ? tree_reduce : star_reduce;
  return method.has_two_levels ? two_level_reduce(topology.rank, topology.hosts, root, make)
                               : make(topology.rank, topology.size, root);
}

RankSchedule allreduce_by(Method method, const Topology& topology) {
  const auto& [rank, size, hosts, shares_memory, is_crowded] = topology;
  if (method.has_two_levels && method.shape == doubling)
    return two_level_allreduce(rank, hosts, 1, doubling_allreduce);
  if (method.has_two_levels) {
    const auto leaders =
        static_cast<int>(std::ranges::min_element(hosts, {}, &std::vector<int>::size)->size());
    return two_level_allreduce(rank, hosts, leaders,
                               method.shape == ring ? ring_allreduce : halving_allreduce);
  }
  if (method.shape == doubling) return doubling_allreduce(rank, size);
  if (method.shape == ring) return ring_allreduce(rank, size);
  if (method.shape == one_step) return direct_alltoall(rank, size);
  const bool has_root = method.shape == tree || method.shape == star;
  return there_and_back(has_root ? reduce_by(method, 0, topology) : reduce_scatter_by(method, topology));
}

}  // namespace

Method choose_method(const Signature& call, std::size_t bytes, const Topology& topology) {
  switch (call.collective) {
    case Collective::reduce_scatter:
    case Collective::allgather:
      return for_blocks(call, bytes, topology);
    case Collective::reduce:
    case Collective::broadcast:
      return for_root(call, bytes, topology);
    case Collective::gather:
    case Collective::scatter:
    case Collective::alltoall:
      return {direct};
    case Collective::message:
      return {star};
    default:
      return for_allreduce(call, bytes, topology);
  }
}

RankSchedule make_schedule(Collective collective, Method method, int root, const Topology& topology) {
  switch (collective) {
    case Collective::reduce_scatter:
      return with_stages(reduce_scatter_by(method, topology), {topology.rank, 1});
    case Collective::allgather:
      return reversed(reduce_scatter_by(method, topology));
    case Collective::reduce:
      return with_stages(reduce_by(method, root, topology), {0, topology.rank == root ? 1 : 0});
    case Collective::broadcast:
    case Collective::message:
      return reversed(reduce_by(method, root, topology));
    case Collective::gather:
      return direct_gather(topology.rank, topology.size, root);
    case Collective::scatter:
      return reversed(direct_gather(topology.rank, topology.size, root));
    case Collective::alltoall:
      return direct_alltoall(topology.rank, topology.size);
    default: {
      const RankSchedule schedule = allreduce_by(method, topology);
      return with_stages(schedule, {0, schedule.blocks});
    }
  }
}

}  // namespace gradwire
