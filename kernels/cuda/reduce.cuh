#pragma once

// Reductions along an axis, in one launch and in an order that the GPU and its timing have no part in. What
// to compute is a struct:
//
//     using State = ...;                                        // State{} is what no element gives
//     static void merge(State& state, const State& other);
//     void take(State& state, Line line, Share share) const;    // adds a thread's elements
//     void finish(const State& state, Line line) const;

#include <bit>

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {

/// The elements that make one result.
struct Line {
  Index outer;
  Index inner;
};

/// A thread takes the elements `rank`, `rank + size` and so on.
struct Share {
  Index rank;
  Index size;
};

/// Merges the states of `size` threads that lie `stride` apart in a block of `threads`, for the one whose
/// `rank` among them is 0. The whole block must call it.
template <class Op, int threads>
__device__ void merge_across(typename Op::State& state, unsigned rank, unsigned size, unsigned stride) {
  __shared__ typename Op::State states[threads];
  // Those who read in one round write in a later one, and those who write are then done.
  for (unsigned half = size / 2; half > 0; half /= 2) {
    if (rank >= half && rank < 2 * half) states[threadIdx.x] = state;
    __syncthreads();
    if (rank < half) Op::merge(state, states[threadIdx.x + half * stride]);
  }
  __syncthreads();
}

/// True in the last of `blocks` blocks to get here, which then sees all that the others wrote before.
inline __device__ bool is_last_block(unsigned* ticket, unsigned blocks) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = atomicAdd(ticket, 1U) == blocks - 1;
    if (is_last) *ticket = 0;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

/// A block takes a tile of `width` lines, with a team of `depth` threads for each. Where that leaves the GPU
/// idle, gridDim.y blocks share a tile, and the last of them merges their results.
template <class Op>
struct Reduce {
  using State = typename Op::State;
  static constexpr int threads = 256;
  static constexpr int resident_blocks = gradwire::cuda::resident_blocks<Op>;

  __device__ void operator()() const {
    // Neighbouring threads read neighbouring elements.
    const bool along = inner.value() == 1;
    const unsigned width = threads / depth;
    const unsigned rank = along ? threadIdx.x % depth : threadIdx.x / width;
    const unsigned place = along ? threadIdx.x / depth : threadIdx.x % width;
    const unsigned stride = along ? 1 : width;

    for (Index first = Index{blockIdx.x} * width; first < lines; first += gridDim.x * width) {
      const Index number = first + place;
      const bool exists = number < lines;
      const auto [outer, column] = inner.divide(number);
      State state{};
      if (exists) op.take(state, Line{outer, column}, Share{blockIdx.y * depth + rank, gridDim.y * depth});
      merge_across<Op, threads>(state, rank, depth, stride);
      if (gridDim.y > 1) {
        if (exists && rank == 0) parts[blockIdx.y * lines + number] = state;
        if (!is_last_block(tickets + blockIdx.x, gridDim.y)) return;
        state = {};
#pragma unroll 4
        for (unsigned part = exists ? rank : gridDim.y; part < gridDim.y; part += depth) {
          Op::merge(state, parts[part * lines + number]);
        }
        merge_across<Op, threads>(state, rank, depth, stride);
      }
      if (exists && rank == 0) op.finish(state, Line{outer, column});
    }
  }

  Op op;
  Index lines;
  Divisor inner;
  unsigned depth;
  State* parts;
  unsigned* tickets;
};

template <class Op>
void reduce(const AroundAxis& shape, const Op& op, const Site& site) {
  constexpr Index threads = Reduce<Op>::threads;
  constexpr Index enough_blocks = 2 * Tickets::count;
  const Index lines = shape.outer * shape.inner;
  if (lines == 0) return;

  const auto power_of_two = [](Index least) {
    return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(least)));
  };
  const Index least_width = std::min<Index>(power_of_two(shape.inner), 32);
  const Index depth = std::min(power_of_two(divide_up(shape.extent, 4)), threads / least_width);
  const Index tiles = divide_up(lines, threads / depth);
  const Index least_for_a_thread = shape.inner == 1 ? 32 : 8;
  const Index splits =
      std::max<Index>(std::min(shape.extent / (depth * least_for_a_thread), enough_blocks / tiles), 1);

  const auto parts = site.scratch<typename Op::State>(splits > 1 ? splits * lines : 0);
  const auto tickets = splits > 1 ? site.tickets.of(site.gpu, site.stream) : nullptr;
  launch(
      Reduce<Op>{op, lines, Divisor(shape.inner), static_cast<unsigned>(depth), parts.get(), tickets.get()},
      dim3(grid_of(tiles), static_cast<unsigned>(splits)), site.stream);
}

}  // namespace gradwire::kernels::cuda
