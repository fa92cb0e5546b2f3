#include "collective/schedule.hpp"

#include <bit>

namespace gradwire {
namespace {

using enum Step::Action;

int wrap(int value, int size) { return (value % size + size) % size; }

// In each round a rank passes on the block that it got in the round before.
Schedule around_ring(int rank, int size, int first_block, Step::Action on_arrival) {
  Schedule schedule{.blocks = size};
  for (int round = 0; round < size - 1; ++round) {
    schedule.steps.push_back({send, wrap(rank + 1, size), wrap(first_block - round, size)});
    schedule.steps.push_back({on_arrival, wrap(rank - 1, size), wrap(first_block - round - 1, size)});
  }
  return schedule;
}

}  // namespace

Schedule ring_reduce_scatter(int rank, int size) { return around_ring(rank, size, rank - 1, reduce); }

Schedule ring_allgather(int rank, int size) { return around_ring(rank, size, rank, receive); }

Schedule ring_allreduce(int rank, int size) {
  Schedule schedule = ring_reduce_scatter(rank, size);
  for (const Step& step : ring_allgather(rank, size).steps) schedule.steps.push_back(step);
  return schedule;
}

// A rank beyond the largest power of two hands its values to a deputy below it, and gets the result back.
Schedule doubling_allreduce(int rank, int size) {
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  if (rank >= core) return {.steps = {{send, rank - core, 0}, {receive, rank - core, 0}}};

  Schedule schedule;
  const bool is_deputy = rank + core < size;
  if (is_deputy) schedule.steps.push_back({reduce, rank + core, 0});
  for (int bit = 1; bit < core; bit *= 2) {
    schedule.steps.push_back({send, rank ^ bit, 0});
    schedule.steps.push_back({reduce, rank ^ bit, 0});
  }
  if (is_deputy) schedule.steps.push_back({send, rank + core, 0});
  return schedule;
}

Schedule tree_broadcast(int rank, int size, int root) {
  Schedule schedule;
  const int place = wrap(rank - root, size);
  for (int reached = 1; reached < size; reached *= 2) {
    if (place >= reached && place < 2 * reached)
      schedule.steps.push_back({receive, wrap(rank - reached, size), 0});
    if (place < reached && place + reached < size)
      schedule.steps.push_back({send, wrap(rank + reached, size), 0});
  }
  return schedule;
}

Schedule chain_broadcast(int rank, int size, int root) {
  Schedule schedule;
  const int next = wrap(rank + 1, size);
  if (rank != root) schedule.steps.push_back({receive, wrap(rank - 1, size), 0});
  if (next != root) schedule.steps.push_back({send, next, 0});
  return schedule;
}

}  // namespace gradwire
