#include "base/cuda/launch.cuh"
#include "cuda/samples.hpp"

namespace gradwire::samples {
namespace {

constexpr unsigned all_lanes = ~0U;

struct SumTwice {
  static constexpr int threads = block_threads;

  __device__ float sum(float value) const {
    __shared__ float partial[threads / 32];
    const unsigned mask = flaw == Flaw::wrong_mask ? 0xffffU : all_lanes;
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(mask, value, distance);
    if (threadIdx.x % 32 == 0 && (flaw != Flaw::stale_shared || blockIdx.x == 0))
      partial[threadIdx.x / 32] = value;
    if (flaw == Flaw::two_barriers && threadIdx.x < 32) {  // NOLINT(bugprone-branch-clone)
      __syncthreads();
    } else if (flaw != Flaw::no_barrier) {
      __syncthreads();
    }
    float total = 0;
    for (const float part : partial) total += part;
    if (flaw != Flaw::no_second_barrier) __syncthreads();
    return total;
  }

  __device__ void operator()() const {
    if (flaw == Flaw::early_return && threadIdx.x >= 32) return;
    float& value = values[blockIdx.x * threads + threadIdx.x];
    value = sum(sum(value));
  }

  float* values;
  Flaw flaw;
};

struct ShuffleLanes {
  static constexpr int threads = 32;

  __device__ void operator()() const {
    const int lane = static_cast<int>(threadIdx.x);
    results[4 * lane] = __shfl_sync(all_lanes, lane, 11, 8);
    results[4 * lane + 1] = __shfl_up_sync(all_lanes, lane, 2, 8);
    results[4 * lane + 2] = __shfl_down_sync(all_lanes, lane, 2, 8);
    results[4 * lane + 3] = __shfl_xor_sync(all_lanes, lane, 8, 8);
  }

  int* results;
};

__global__ void double_each(float4* fours) {
  const float4 four = fours[threadIdx.x];
  fours[threadIdx.x] = make_float4(2 * four.x, 2 * four.y, 2 * four.z, 2 * four.w);
}

}  // namespace

void sum_twice(float* values, unsigned blocks, Flaw flaw, Stream stream) {
  cuda::launch(SumTwice{values, flaw}, blocks, stream);
}

void shuffle_lanes(int* results) { cuda::launch(ShuffleLanes{results}, 1, {}); }

#ifdef __CUDACC__
void double_fours(float* values, unsigned fours, Stream stream) {
  double_each<<<1, fours, 0, cuda::native(stream)>>>(reinterpret_cast<float4*>(values));
}
#endif

}  // namespace gradwire::samples

#ifndef __CUDACC__
GRADWIRE_TWIN_KERNEL(gradwire::samples::double_each);
#endif
