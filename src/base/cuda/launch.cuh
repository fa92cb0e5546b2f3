#pragma once

// The one way to start a kernel. A kernel is a struct of its arguments with a size of block and a body:
//
//     struct Scale {
//       static constexpr int threads = 256;
//       __device__ void operator()() const;
//       float* values;
//     };

#include <cuda_runtime.h>

#include <type_traits>

#include "base/cuda/status.hpp"

namespace gradwire::cuda {

/// A kernel may say how many of its blocks must fit on a multiprocessor. Otherwise the compiler chooses, and
/// may spill registers to fit one more.
template <class Kernel>
constexpr int resident_blocks = [] {
  if constexpr (requires { Kernel::resident_blocks; }) {
    return Kernel::resident_blocks;
  } else {
    return 0;
  }
}();

template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, resident_blocks<Kernel>)
    run_kernel(const __grid_constant__ Kernel kernel) {
  kernel();
}

/// Queues it on the current GPU. An empty grid does nothing.
template <class Kernel>
void launch(Kernel kernel, dim3 blocks, Stream stream) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4096);
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return;
  void* argument = &kernel;
  // Older headers of CUDA 12 take a `const T*`, which cannot be deduced from a function.
  check(cudaLaunchKernel<void(Kernel)>(&run_kernel<Kernel>, blocks, dim3(Kernel::threads), &argument, 0,
                                       native(stream)),
        "launch a kernel");
}

}  // namespace gradwire::cuda
