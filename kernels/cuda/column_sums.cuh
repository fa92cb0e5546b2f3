#pragma once

// The two sums over each column that the norms need. A thread adds a short run of rows in float32, and only
// the runs in float64, of which most GPUs can do little.

#include "kernels/cuda/reduce.cuh"

namespace gradwire::kernels::cuda {

/// The base of an op for `reduce`.
struct ColumnSums {
  static constexpr int resident_blocks = 4;

  struct State {
    double first;
    double second;
  };

  static __device__ void merge(State& state, const State& other) {
    state.first += other.first;
    state.second += other.second;
  }

  /// Calls `add_run(first_row, for_each_row)` for each run of a thread's rows. `for_each_row(visit)` has no
  /// branch in a whole run, so that all its loads are under way at once.
  template <int run_rows, class AddRun>
  static __device__ void for_each_run(Index rows, Share share, const AddRun& add_run) {
    Index first = share.rank;
    for (; first + (run_rows - 1) * share.size < rows; first += run_rows * share.size) {
      add_run(first, [&](const auto& visit) {
#pragma unroll
        for (int i = 0; i < run_rows; ++i) visit(first + i * share.size);
      });
    }
    if (first >= rows) return;
    add_run(first, [&](const auto& visit) {
#pragma unroll 4
      for (Index row = first; row < rows; row += share.size) visit(row);
    });
  }
};

}  // namespace gradwire::kernels::cuda
