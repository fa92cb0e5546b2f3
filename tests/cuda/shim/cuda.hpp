#pragma once

// Included ahead of each source of a twin: CUDA's keywords, and the way from a launch to a kernel's body.

#include <cuda_runtime.h>

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cuda/shim/grid.hpp"
#include "cuda/shim/intrinsics.hpp"
#include "cuda/stand_in/twins.hpp"

// The other keywords are empty in NVIDIA's headers when nvcc is not the compiler.
#undef __shared__
#define __shared__ static thread_local
#undef __launch_bounds__
#define __launch_bounds__(...)

#define threadIdx (std::as_const(::gradwire::shim::place.thread))
#define blockIdx (std::as_const(::gradwire::shim::place.block))
#define blockDim (std::as_const(::gradwire::shim::place.block_size))
#define gridDim (std::as_const(::gradwire::shim::place.grid_size))

namespace gradwire::shim {

inline thread_local char shared_variable;

/// A kernel's arguments, one after the other, each in a whole number of 16 bytes.
// NOLINTBEGIN(bugprone-sizeof-expression): some are pointers
template <class... Parameters>
struct Packing {
  static constexpr auto offsets = [] {
    std::array<std::size_t, sizeof...(Parameters) + 1> ends{0, (sizeof(Parameters) + 15) / 16 * 16 ...};
    for (std::size_t i = 1; i < ends.size(); ++i) ends[i] += ends[i - 1];
    return ends;
  }();

  template <class T>
  static void pack_one(const void* argument, std::byte* packed, std::byte* unpadded) {
    static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    std::memcpy(packed, argument, sizeof(T));
    std::memcpy(unpadded, argument, sizeof(T));
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(reinterpret_cast<T*>(unpadded));
#endif
  }

  template <auto Function, std::size_t... Index>
  static constexpr stand_in::Twin twin(const std::type_info* type, const char* name,
                                       std::index_sequence<Index...>) {
    const auto pack = []([[maybe_unused]] void** arguments, [[maybe_unused]] std::byte* packed,
                         [[maybe_unused]] std::byte* unpadded) {
      (pack_one<Parameters>(arguments[Index], packed + offsets[Index], unpadded + offsets[Index]), ...);
    };
    const auto run = [](const char* kernel, dim3 grid, dim3 block, const std::byte* packed,
                        std::uint64_t seed) {
      const auto body = []([[maybe_unused]] const void* bytes) {
        Function(
            *reinterpret_cast<const Parameters*>(static_cast<const std::byte*>(bytes) + offsets[Index])...);
      };
      run_grid({kernel, grid, block, body, packed, seed, &shared_variable});
    };
    return {type, name, offsets.back(), pack, run};
  }
};
// NOLINTEND(bugprone-sizeof-expression)

template <auto Function, class... Parameters>
bool add_kernel(void (* /*signature*/)(Parameters...), const std::type_info* type, const char* name) {
  return stand_in::add_twin(Packing<std::remove_cvref_t<Parameters>...>::template twin<Function>(
      type, name, std::index_sequence_for<Parameters...>{}));
}

template <class Kernel>
void call(const Kernel& kernel) {
  kernel();
}

template <class Kernel>
inline const bool is_added = add_kernel<&call<Kernel>>(&call<Kernel>, &typeid(Kernel), nullptr);

template <auto Function>
const bool is_function_added = false;

template <class Kernel, int = Kernel::threads>
bool add_if_struct(void (*)(Kernel)) {
  return is_added<Kernel>;
}
inline bool add_if_struct(...) { return false; }

/// It never runs, but compiling it for gradwire::cuda::launch adds the kernel.
template <class Function>
cudaError_t mention(Function* function, dim3, dim3, void**, std::size_t = 0, cudaStream_t = nullptr) {
  return add_if_struct(function) ? cudaSuccess : cudaErrorUnknown;
}

}  // namespace gradwire::shim

#define cudaLaunchKernel gradwire::shim::mention

/// Adds a plain __global__ function, by its qualified name without anonymous namespaces. Use it at file scope
/// in a source of gradwire_add_twin, which must not contain <<<>>>.
#define GRADWIRE_TWIN_KERNEL(...)                              \
  template <>                                                  \
  const bool gradwire::shim::is_function_added<&__VA_ARGS__> = \
      add_kernel<&__VA_ARGS__>(&__VA_ARGS__, nullptr, #__VA_ARGS__)
