#include "collective/algorithms.hpp"

#include <algorithm>
#include <bit>

namespace gradwire {
namespace {

int wrap(int value, int size) { return (value % size + size) % size; }

Leg one_block(int peer, int block = 0) { return {peer, {block, 1}}; }

/// `count` blocks from `first` on, around the ring.
Leg arc(int peer, int first, int count, int size) {
  const int start = wrap(first, size);
  const int before_end = std::min(count, size - start);
  return {wrap(peer, size), {start, before_end}, {0, count - before_end}};
}

Round sending(const Leg& leg) { return {.send = leg}; }
Round reducing(const Leg& leg, const Leg& sent = {}) { return {sent, leg, true}; }

// In each round a rank passes on the block that it got in the round before.
RankSchedule around_ring(int rank, int size, int direction) {
  RankSchedule schedule{.blocks = size};
  for (int round = 1; round < size; ++round) {
    const int block = rank - direction * round;
    schedule.rounds.push_back(
        reducing(arc(rank - direction, block - direction, 1, size), arc(rank + direction, block, 1, size)));
  }
  return schedule;
}

/// The first `owners` ranks get `share` blocks each.
RankSchedule direct_reduce(int rank, int size, int owners, int share) {
  RankSchedule schedule{.blocks = owners * share};
  for (int distance = 1; distance < size; ++distance) {
    const int target = wrap(rank + distance, size);
    const Leg out = target < owners ? Leg{target, {target * share, share}} : Leg{};
    const Leg in = rank < owners ? Leg{wrap(rank - distance, size), {rank * share, share}} : Leg{};
    if (out.count() + in.count() > 0) schedule.rounds.push_back(reducing(in, out));
  }
  return schedule;
}

int place_among(const std::vector<int>& ranks, int rank) {
  return static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
}

int host_of(const Hosts& hosts, int rank) {
  const auto has_it = [rank](const std::vector<int>& ranks) {
    return std::ranges::binary_search(ranks, rank);
  };
  return static_cast<int>(std::ranges::find_if(hosts, has_it) - hosts.begin());
}

std::vector<int> counterparts(const Hosts& hosts, int place) {
  std::vector<int> ranks;
  ranks.reserve(hosts.size());
  for (const std::vector<int>& host : hosts) ranks.push_back(host[place]);
  return ranks;
}

}  // namespace

RankSchedule ring_reduce_scatter(int rank, int size) { return around_ring(rank, size, 1); }

RankSchedule ring_allreduce(int rank, int size) {
  RankSchedule schedule = around_ring(rank, size, 1);
  for (const Round& round : reversed(around_ring(rank, size, -1)).rounds) schedule.rounds.push_back(round);
  return schedule;
}

// A rank holds the blocks from its own on. It gives the far half to the rank whose own block starts that
// half.
RankSchedule halving_reduce_scatter(int rank, int size) {
  RankSchedule schedule{.blocks = size};
  for (int held = size; held > 1; held = (held + 1) / 2) {
    const int kept = (held + 1) / 2;
    const auto give = [&](int from, int to) {
      if (from == to) return;
      schedule.rounds.push_back(reducing(arc(rank - kept, rank + from - kept, to - from, size),
                                         arc(rank + kept, rank + from, to - from, size)));
    };
    // An odd size leaves one block untouched by the first round. An input cannot share a message with sums.
    const int untouched = size % 2 == 1 && held == (size + 1) / 2 ? 1 : 0;
    give(kept, held - untouched);
    give(held - untouched, held);
  }
  return schedule;
}

RankSchedule direct_reduce_scatter(int rank, int size) { return direct_reduce(rank, size, size, 1); }

RankSchedule tree_reduce(int rank, int size, int root) {
  RankSchedule schedule;
  const int place = wrap(rank - root, size);
  int distance = 1;
  for (; (place & distance) == 0 && distance < size; distance *= 2) {
    if (place + distance < size) schedule.rounds.push_back(reducing(one_block(wrap(rank + distance, size))));
  }
  if (rank != root) schedule.rounds.push_back(sending(one_block(wrap(rank - distance, size))));
  return schedule;
}

RankSchedule chain_reduce(int rank, int size, int root) {
  RankSchedule schedule;
  const int next = wrap(rank + 1, size);
  if (next != root) schedule.rounds.push_back(reducing(one_block(next)));
  if (rank != root) schedule.rounds.push_back(sending(one_block(wrap(rank - 1, size))));
  return schedule;
}

RankSchedule star_reduce(int rank, int size, int root) {
  if (rank != root) return {.rounds = {sending(one_block(root))}};
  RankSchedule schedule;
  for (int distance = 1; distance < size; ++distance)
    schedule.rounds.push_back(reducing(one_block(wrap(rank + distance, size))));
  return schedule;
}

// A rank beyond the largest power of two hands its values to a deputy below it, and gets the result back.
RankSchedule doubling_allreduce(int rank, int size) {
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  if (rank >= core) return there_and_back({.rounds = {sending(one_block(rank - core))}});

  RankSchedule schedule;
  const bool is_deputy = rank + core < size;
  if (is_deputy) schedule.rounds.push_back(reducing(one_block(rank + core)));
  for (int bit = 1; bit < core; bit *= 2)
    schedule.rounds.push_back(reducing(one_block(rank ^ bit), one_block(rank ^ bit)));
  if (is_deputy) schedule.rounds.push_back(sending(one_block(rank + core)));
  return schedule;
}

RankSchedule direct_gather(int rank, int size, int root) {
  if (rank != root) return {size, {sending(one_block(root, rank))}};
  RankSchedule schedule{.blocks = size};
  for (int peer = 0; peer < size; ++peer) {
    if (peer != root) schedule.rounds.push_back({.receive = one_block(peer, peer)});
  }
  return schedule;
}

RankSchedule direct_alltoall(int rank, int size) {
  RankSchedule schedule{.blocks = size};
  for (int distance = 1; distance < size; ++distance)
    schedule.rounds.push_back(
        {arc(rank + distance, rank + distance, 1, size), arc(rank - distance, rank - distance, 1, size)});
  return schedule;
}

RankSchedule two_level_allreduce(int rank, const Hosts& hosts, int leaders,
                                 RankSchedule (*across)(int, int)) {
  const int host = host_of(hosts, rank);
  const std::vector<int>& neighbours = hosts[host];
  const int place = place_among(neighbours, rank);
  const RankSchedule between_hosts = across(host, static_cast<int>(hosts.size()));
  const RankSchedule within_host =
      direct_reduce(place, static_cast<int>(neighbours.size()), leaders, between_hosts.blocks);

  RankSchedule schedule{.blocks = within_host.blocks};
  append(schedule, within_host, neighbours);
  if (place < leaders)
    append(schedule, between_hosts, counterparts(hosts, place), place * between_hosts.blocks);
  append(schedule, reversed(within_host), neighbours);
  return schedule;
}

RankSchedule two_level_reduce(int rank, const Hosts& hosts, int root, RankSchedule (*reduce)(int, int, int)) {
  const int host = host_of(hosts, rank);
  const std::vector<int>& neighbours = hosts[host];
  std::vector<int> leaders = counterparts(hosts, 0);
  leaders[host_of(hosts, root)] = root;

  RankSchedule schedule;
  append(schedule,
         reduce(place_among(neighbours, rank), static_cast<int>(neighbours.size()),
                place_among(neighbours, leaders[host])),
         neighbours);
  if (rank == leaders[host])
    append(schedule, reduce(host, static_cast<int>(hosts.size()), host_of(hosts, root)), leaders);
  return schedule;
}

}  // namespace gradwire
