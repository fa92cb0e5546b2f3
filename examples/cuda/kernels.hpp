#pragma once

// The application's own CUDA code. It knows nothing of gradwire.

#include <cuda_runtime_api.h>

/// Writes a batch of a simulation's readings: x from -2 to 2, and y = sin(3x).
void simulate(float* x, float* y, int count, int seed, cudaStream_t stream);

/// The activation x + sin(x)^2, which suits periodic data, and its gradient.
void snake_forward(const float* x, float* y, int count, cudaStream_t stream);
void snake_backward(const float* x, const float* dy, float* dx, int count, cudaStream_t stream);
