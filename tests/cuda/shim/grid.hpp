#pragma once

// Runs a kernel's grid on the calling thread, one block at a time.

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
namespace gradwire::shim {

struct Place {
  uint3 thread, block, block_size, grid_size;
};
/// Of the GPU thread that is running.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Place place;

struct Launch {
  const char* name;
  dim3 grid;
  dim3 block;
  void (*body)(const void* arguments);
  const void* arguments;
  std::uint64_t seed;
  /// Any of the twin's __shared__ variables, by which the rest are found.
  void* shared_variable;
};
void run_grid(const Launch& launch);

/// Of the kernel that is running.
const char* kernel_name();

/// All threads of the block must come to the same line. Returns how many of them voted true.
int meet_block(const char* file, int line, bool vote);

enum class Exchange : std::uint8_t { nothing, index, up, down, butterfly, ballot };

/// All lanes in `mask` that have not ended must come with the same mask and kind. Returns what lane `source`
/// gave, which is NaN bytes if it took no part, or for a ballot the lanes that gave other than zero.
std::uint64_t meet_warp(unsigned mask, Exchange kind, std::uint64_t value, unsigned source);

inline unsigned own_lane() {
  return (place.thread.x + place.block_size.x * (place.thread.y + place.block_size.y * place.thread.z)) % 32;
}

}  // namespace gradwire::shim
#pragma GCC visibility pop
