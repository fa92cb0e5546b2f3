// Only compiled, since running it would need a GPU.

#include <type_traits>

#include <gradwire/cuda.hpp>

static_assert(std::is_same_v<decltype(gradwire::cuda_stream()), cudaStream_t>);
static_assert(std::is_same_v<decltype(gradwire::device_of(nullptr)), gradwire::Device>);
