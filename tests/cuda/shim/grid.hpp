#pragma once

// Runs a kernel's grid on the calling thread, one block at a time.

#include <vector_types.h>

#include <array>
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

enum class Exchange : std::uint8_t { nothing, index, up, down, butterfly, ballot, operands };

/// All lanes in `mask` that have not ended must come with the same mask and kind. Returns what lane `source`
/// gave, which is NaN bytes if it took no part, or for a ballot the lanes that gave other than zero.
std::uint64_t meet_warp(unsigned mask, Exchange kind, std::uint64_t value, unsigned source);

using WarpOperands = std::array<void*, 32>;

/// All 32 lanes must come with the same instruction, which then runs once, on the operands of them all.
void execute_as_warp(void (*instruction)(const WarpOperands&), void* operands);

/// Ends the process unless these bytes are shared memory, and aligned to their size.
void require_shared(const void* address, std::size_t bytes);

/// An asynchronous copy into shared memory, which holds NaN bytes until the same thread awaits it.
void start_copy(void* to, const void* from, std::size_t bytes);
void await_copies();

inline unsigned own_lane() {
  return (place.thread.x + place.block_size.x * (place.thread.y + place.block_size.y * place.thread.z)) % 32;
}

}  // namespace gradwire::shim
#pragma GCC visibility pop
