#include "kernels.cuh"
#include "kernels.hpp"

namespace {

constexpr int threads = 256;

int blocks_for(int count) { return (count + threads - 1) / threads; }

}  // namespace

void simulate(float* x, float* y, int count, int seed, cudaStream_t stream) {
  simulate_kernel<<<blocks_for(count), threads, 0, stream>>>(x, y, count, seed);
}

void snake_forward(const float* x, float* y, int count, cudaStream_t stream) {
  snake_forward_kernel<<<blocks_for(count), threads, 0, stream>>>(x, y, count);
}

void snake_backward(const float* x, const float* dy, float* dx, int count, cudaStream_t stream) {
  snake_backward_kernel<<<blocks_for(count), threads, 0, stream>>>(x, dy, dx, count);
}
