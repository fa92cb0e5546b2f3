#pragma once

// Kernels in which a team of threads takes a whole row. What to compute is a struct:
//
//     template <int size>
//     __device__ void operator()(Index row, Team<size> team) const;

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {

/// `store` for a team's results. There nvcc would otherwise split a pack into four stores.
template <int n>
__device__ void store_whole(float* to, Pack<float, n> pack) {
  if constexpr (n == 4) {
    __stwb(reinterpret_cast<float4*>(to), float4{pack[0], pack[1], pack[2], pack[3]});
  } else {
    store(to, pack);
  }
}

/// The threads that share a row: a warp, or a whole block.
template <int size>
struct Team {
  __device__ unsigned rank() const { return threadIdx.x % size; }

  /// Visits this thread's part of a range.
  template <class Body>
  __device__ void share(const Range& range, const Body& body) const {
    share_out(range, rank(), size, body);
  }

  /// Gives every thread the merger of all their values. `across_warp` does that for a warp, and `empty`
  /// changes nothing in it.
  template <class T, class AcrossWarp>
  __device__ T merge(T own, T empty, const AcrossWarp& across_warp) const {
    own = across_warp(own);
    if constexpr (size > warp) {
      __shared__ T warps[size / warp];
      const unsigned lane = threadIdx.x % warp;
      if (lane == 0) warps[threadIdx.x / warp] = own;
      __syncthreads();
      own = across_warp(lane < size / warp ? warps[lane] : empty);
      __syncthreads();  // the next call writes there again
    }
    return own;
  }

  __device__ float sum(float own) const {
    return merge(own, 0.0F, [](float value) { return sum_across<warp>(value); });
  }
};

template <class Body, int team_size>
struct ForRows {
  static constexpr int threads = team_size == warp ? 4 * warp : team_size;
  static constexpr int teams = threads / team_size;

  __device__ void operator()() const {
    for (Index row = blockIdx.x * teams + threadIdx.x / team_size; row < rows; row += gridDim.x * teams)
      body(row, Team<team_size>{});
  }

  Index rows;
  Body body;
};

template <class Body>
void for_rows(Index rows, Index columns, const Body& body, const Site& site) {
  const auto start = [&]<class Kernel>(const Kernel& kernel) {
    launch(kernel, grid_of(divide_up(rows, Kernel::teams)), site.stream);
  };
  if (columns == 0) return;
  return columns <= 1024 ? start(ForRows<Body, warp>{rows, body}) : start(ForRows<Body, 512>{rows, body});
}

}  // namespace gradwire::kernels::cuda
