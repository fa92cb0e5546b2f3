#include "cuda/stand_in/device.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "cuda/stand_in/streams.hpp"

namespace gradwire::stand_in {
namespace {

std::atomic<std::uint64_t> kernels, allocations, waits, pageable_copies;
thread_local std::uint64_t own_waits = 0;

/// What is_reachable was asked about since this thread last queued something.
thread_local std::vector<std::weak_ptr<Allocation>> mentioned;
constexpr std::size_t most_mentioned = 64;

}  // namespace

int current_device() { return context_stack().empty() ? -1 : context_stack().back()->device; }

bool has_bfloat16() { return options().capability >= 80; }

cudaError_t enqueue(cudaStream_t stream, std::string name, std::function<bool()> work) {
  Footprint footprint;
  for (const std::weak_ptr<Allocation>& allocation : std::exchange(mentioned, {})) {
    if (auto live = allocation.lock()) footprint.push_back(std::move(live));
  }
  return status_of([&] {
    const std::shared_ptr<Queue> queue = queue_of(stream);
    require(&queue->context == &runtime_context(), cudaErrorInvalidResourceHandle);
    submit(queue, {.name = std::move(name), .run = std::move(work), .footprint = std::move(footprint)});
  });
}

bool is_reachable(int device, const void* first, std::size_t bytes) {
  const std::shared_ptr<Allocation> allocation = find_allocation(first);
  if (!allocation || !allocation->holds(first, bytes) || !allocation->is_reachable_from(device)) return false;
  if (!is_running_work() && mentioned.size() < most_mentioned) mentioned.push_back(allocation);
  return true;
}

void misuse(const std::string& what) {
  fmt::print(stderr, "stand-in GPU: {}\n", what);
  std::abort();
}

void count_kernel() { ++kernels; }
void count_allocation() { ++allocations; }
void count_pageable_copy() { ++pageable_copies; }

void count_wait() {
  ++waits;
  ++own_waits;
}

Counters counters() { return {kernels, allocations, waits, own_waits, pageable_copies}; }

void fail_gpu(int device) { context_of(device).failure = cudaErrorIllegalAddress; }

Stall::Stall(int device, cudaStream_t stream) {
  context_stack().push_back(&context_of(device));
  const cudaError_t status = enqueue(stream, "a stall", [is_over = is_over_] { return is_over->load(); });
  context_stack().pop_back();
  if (status != cudaSuccess) misuse(fmt::format("cannot stall that stream of GPU {}", device));
}

}  // namespace gradwire::stand_in
