#include "examples/cuda/kernels.cuh"

GRADWIRE_TWIN_KERNEL(simulate_kernel);
GRADWIRE_TWIN_KERNEL(snake_forward_kernel);
GRADWIRE_TWIN_KERNEL(snake_backward_kernel);
