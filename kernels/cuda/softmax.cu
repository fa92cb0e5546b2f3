#include <cfloat>
#include <cmath>

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

constexpr int warp = 32;

/// softmax(x) = exp(x - largest) / sum. The two stay apart, since their sum would round away small losses.
struct Normaliser {
  float largest;
  float sum;
};

/// Gives every thread of a warp the normaliser of all their elements.
__device__ Normaliser across_warp(Normaliser own) {
  float largest = own.largest;
  for (int gap = warp / 2; gap > 0; gap /= 2)
    largest = std::fmax(largest, __shfl_xor_sync(~0U, largest, gap));
  float sum = own.sum * std::exp(own.largest - largest);
  for (int gap = warp / 2; gap > 0; gap /= 2) sum += __shfl_xor_sync(~0U, sum, gap);
  return {largest, sum};
}

/// The threads that share a row: a warp, or a whole block.
template <int size>
struct Team {
  __device__ unsigned rank() const { return threadIdx.x % size; }

  /// Reads the row once, and scales the sum down whenever a larger element turns up.
  __device__ Normaliser normaliser(const float* x, Index count) const {
    // Not minus infinity, which a row may hold, and which less itself is NaN.
    const Normaliser empty{-FLT_MAX, 0};
    Normaliser own = empty;
    share_out(range_of(count, x), rank(), size, [&]<int n>(Index i, Width<n> /*width*/) {
      const Pack<float, n> values = load<n>(x + i);
      float largest = own.largest;
      for (int j = 0; j < n; ++j) largest = std::fmax(largest, values[j]);
      own = {largest, own.sum * std::exp(own.largest - largest)};
      for (int j = 0; j < n; ++j) own.sum += std::exp(values[j] - largest);
    });
    own = across_warp(own);
    if constexpr (size > warp) {
      __shared__ Normaliser warps[size / warp];
      const unsigned lane = threadIdx.x % warp;
      if (lane == 0) warps[threadIdx.x / warp] = own;
      __syncthreads();
      own = across_warp(lane < size / warp ? warps[lane] : empty);
      __syncthreads();  // the next row writes there again
    }
    return own;
  }

  /// y[i] = function(i, x[i]).
  template <class Function>
  __device__ void transform(const float* x, float* y, Index count, const Function& function) const {
    share_out(range_of(count, x, y), rank(), size, [&]<int n>(Index i, Width<n> /*width*/) {
      Pack<float, n> values = load<n>(x + i);
      for (int j = 0; j < n; ++j) values[j] = function(i + j, values[j]);
      store(y + i, values);
    });
  }
};

template <int size>
__device__ void compute_row(const Softmax& softmax, Index row, Team<size> team) {
  const float* const x = softmax.x + row * softmax.columns;
  const Normaliser all = team.normaliser(x, softmax.columns);
  const float log_sum = std::log(all.sum);
  const float scale = 1 / all.sum;
  team.transform(x, softmax.y + row * softmax.columns, softmax.columns, [&](Index /*column*/, float value) {
    return softmax.logarithm ? (value - all.largest) - log_sum : std::exp(value - all.largest) * scale;
  });
}

/// A label out of range gives NaN, here and in the gradient.
template <int size>
__device__ void compute_row(const CrossEntropy& loss, Index row, Team<size> team) {
  const float* const logits = loss.logits + row * loss.classes;
  const Index label = loss.labels[row];
  const Normaliser all = team.normaliser(logits, loss.classes);
  if (team.rank() != 0) return;
  loss.losses[row] =
      label >= 0 && label < loss.classes ? std::log(all.sum) - (logits[label] - all.largest) : NAN;
}

template <int size>
__device__ void compute_row(const CrossEntropyBackward& loss, Index row, Team<size> team) {
  const float* const logits = loss.logits + row * loss.classes;
  const Index label = loss.labels[row];
  const float dloss = label >= 0 && label < loss.classes ? loss.dlosses[row] : NAN;
  const Normaliser all = team.normaliser(logits, loss.classes);
  const float scale = dloss / all.sum;
  team.transform(logits, loss.dlogits + row * loss.classes, loss.classes, [&](Index column, float logit) {
    return std::exp(logit - all.largest) * scale - (column == label ? dloss : 0.0F);
  });
}

template <class Arguments, int team_size>
struct ForRows {
  static constexpr int threads = team_size == warp ? 4 * warp : team_size;
  static constexpr int teams = threads / team_size;

  __device__ void operator()() const {
    for (Index row = blockIdx.x * teams + threadIdx.x / team_size; row < arguments.rows;
         row += gridDim.x * teams) {
      compute_row(arguments, row, Team<team_size>{});
    }
  }

  Arguments arguments;
};

template <class Arguments>
void for_rows(const Arguments& arguments, Index columns, const Site& site) {
  const auto start = [&]<class Kernel>(const Kernel& kernel) {
    launch(kernel, grid_of(divide_up(arguments.rows, Kernel::teams)), site.stream);
  };
  if (columns == 0) return;
  return columns <= 1024 ? start(ForRows<Arguments, warp>{arguments})
                         : start(ForRows<Arguments, 512>{arguments});
}

}  // namespace

void run(const Softmax& softmax, const Site& site) { for_rows(softmax, softmax.columns, site); }
void run(const CrossEntropy& loss, const Site& site) { for_rows(loss, loss.classes, site); }
void run(const CrossEntropyBackward& loss, const Site& site) { for_rows(loss, loss.classes, site); }

}  // namespace gradwire::kernels::cuda
