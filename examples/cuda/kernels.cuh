#pragma once

#include <cmath>

inline __device__ int element() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

static __global__ void simulate_kernel(float* x, float* y, int count, int seed) {
  if (const int i = element(); i < count) {
    x[i] = static_cast<float>((seed * count + i) * 617 % 1000) / 250 - 2;
    y[i] = sinf(3 * x[i]);
  }
}

static __global__ void snake_forward_kernel(const float* x, float* y, int count) {
  if (const int i = element(); i < count) y[i] = x[i] + sinf(x[i]) * sinf(x[i]);
}

static __global__ void snake_backward_kernel(const float* x, const float* dy, float* dx, int count) {
  if (const int i = element(); i < count) dx[i] = dy[i] * (1 + sinf(2 * x[i]));
}
