#pragma once

// Which GPUs there are, and which of them each thread talks to. Only primary contexts exist.

#include <atomic>
#include <cstdint>
#include <vector>

#include "cuda/stand_in/device.hpp"

namespace gradwire::stand_in {

/// Thrown within the stand-ins, and returned by the C function that the caller entered.
struct Refusal {
  cudaError_t status;
};

inline void require(bool condition, cudaError_t status = cudaErrorInvalidValue) {
  if (!condition) throw Refusal{status};
}

template <class Call>
cudaError_t status_of(Call call) {
  try {
    call();
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return refusal.status;
  }
}

struct Options {
  /// The place in the machine of each GPU that this process sees.
  std::vector<int> visible;
  std::size_t memory_bytes;
  int capability;
  std::uint64_t seed;
  bool has_dma_buf;
  bool orders_writes;
};
const Options& options();

struct Context {
  int device = 0;
  std::atomic<bool> is_open = false;
  std::atomic<cudaError_t> failure = cudaSuccess;
  std::atomic<std::size_t> used_bytes = 0;

  void require_health() const { require(failure == cudaSuccess, failure); }
};

/// What cuInit does, and every call of the runtime.
void start_driver();
bool has_driver_started();

Context& context_of(int device);

/// This thread's. The last is current.
std::vector<Context*>& context_stack();

/// Puts it in the place of the current one. Null takes that off the stack.
void make_current(Context* context);

/// The context of a call to the runtime, which opens GPU 0 on a thread that has none.
Context& runtime_context();

void count_kernel();
void count_allocation();
void count_wait();
void count_pageable_copy();

}  // namespace gradwire::stand_in
