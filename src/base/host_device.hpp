#pragma once

/// Marks a function that the CPU's and the GPU's kernels share. Constexpr functions need no mark.
#ifdef __CUDACC__
#define GRADWIRE_HOST_DEVICE __host__ __device__
#else
#define GRADWIRE_HOST_DEVICE
#endif
