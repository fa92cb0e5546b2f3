#pragma once

// Where the stand-in runtime finds code for the kernels that nvcc compiled.

#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <typeinfo>

#pragma GCC visibility push(default)
namespace gradwire::stand_in {

/// A kernel as compiled for the CPU.
struct Twin {
  /// Of the struct, for a kernel that goes through `launch`. Otherwise null, and `function` is its name.
  const std::type_info* type;
  const char* function;
  std::size_t argument_bytes;
  /// Copies what cudaLaunchKernel was given into zeroed memory, once as it is and once with zeros for its
  /// padding. No kernel runs on the second, since GCC 12 clears the wrong bytes if padding follows a long
  /// array.
  void (*pack)(void** arguments, std::byte* packed, std::byte* unpadded);
  void (*run)(const char* name, dim3 grid, dim3 block, const std::byte* packed, std::uint64_t seed);
};

/// Called while a twin is loaded.
bool add_twin(const Twin& twin);

struct NamedTwin {
  std::string name;
  Twin twin;
  bool is_ambiguous = false;
};

/// By the symbol that nvcc gave the kernel. Ends the process if there is none.
const NamedTwin& find_twin(const std::string& symbol);

}  // namespace gradwire::stand_in
#pragma GCC visibility pop
