// Stands in for libcudart: memory, and copies by the rules of "API synchronization behavior" in its manual.

#include <algorithm>
#include <cstring>

#include "cuda/stand_in/runtime.hpp"

using namespace gradwire::stand_in;

namespace {

cudaError_t allocate(void** address, cudaMemoryType type, std::size_t bytes) {
  return answer([&] {
    Context& context = runtime_context();
    out(address) = nullptr;
    if (bytes > 0) *address = add_allocation(std::make_shared<Allocation>(type, context, bytes));
  });
}

cudaError_t release(void* address, bool is_pinned) {
  return answer([&] {
    runtime_context();
    if (address == nullptr) return;
    const std::shared_ptr<Allocation> allocation = find_allocation(address);
    require(allocation && allocation->bytes().data() == address && !allocation->is_callers() &&
            (allocation->type() == cudaMemoryTypeHost) == is_pinned);
    free_allocation(allocation);
  });
}

/// One side of a copy.
struct Side {
  Side(const void* first, std::size_t bytes) : allocation(find_allocation(first)) {
    require(allocation ? allocation->holds(first, bytes)
                       : first != nullptr && !Arena::device().contains(first));
    if (!allocation && Arena::host().contains(first)) misuse("a copy uses pinned memory that is freed");
  }

  [[nodiscard]] bool is_pageable() const { return !allocation; }
  [[nodiscard]] bool is_device() const { return allocation && allocation->type() == cudaMemoryTypeDevice; }
  [[nodiscard]] bool is_host() const { return !allocation || allocation->type() == cudaMemoryTypeHost; }
  [[nodiscard]] bool syncs_copies() const { return allocation && allocation->syncs_copies; }

  std::shared_ptr<Allocation> allocation;
};

void check_direction(const Side& to, const Side& from, cudaMemcpyKind kind) {
  require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (kind == cudaMemcpyDefault) return;
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if ((to_device ? to.is_pageable() : to.is_device()) ||
      (from_device ? from.is_pageable() : from.is_device()))
    misuse("the direction of a copy does not match its pointers");
}

void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream,
          bool is_async) {
  const std::shared_ptr<Queue> queue = queue_of(stream);
  if (bytes == 0) return;
  const Side target(to, bytes);
  const Side source(from, bytes);
  check_direction(target, source, kind);
  const auto [low, high] =
      std::minmax({reinterpret_cast<std::uintptr_t>(to), reinterpret_cast<std::uintptr_t>(from)});
  if (high - low < bytes) misuse("the two sides of a copy overlap");

  Work work{.name = "a copy", .run = [=] { return std::memcpy(to, from, bytes) != nullptr; }};
  for (const Side& side : {target, source}) {
    if (side.allocation) work.footprint.push_back(side.allocation);
  }
  const bool is_within_host = target.is_host() && source.is_host();
  if (!is_within_host && (target.is_pageable() || source.is_pageable())) count_pageable_copy();

  if (source.is_pageable() && !target.is_host() && (is_async || !target.syncs_copies())) {
    // The call returns once the bytes are staged, which may be long before they arrive.
    is_async ? count_wait() : wait_for(queue);
    const auto* first = static_cast<const std::byte*>(from);
    work.run = [to, staged = std::vector(first, first + bytes)] {
      return std::memcpy(to, staged.data(), staged.size()) != nullptr;
    };
    return submit(queue, std::move(work));
  }
  submit(queue, std::move(work));
  const bool blocks = is_async ? target.is_pageable() || is_within_host
                               : !target.is_device() || !source.is_device() || target.syncs_copies();
  if (blocks) wait_for(queue);
}

void fill(void* to, int value, std::size_t bytes, cudaStream_t stream, bool is_async) {
  const std::shared_ptr<Queue> queue = queue_of(stream);
  if (bytes == 0) return;
  const Side target(to, bytes);
  require(!target.is_pageable() && target.allocation->is_reachable_from(queue->context.device));
  submit(queue, {.name = "a memset",
                 .run = [=] { return std::memset(to, value, bytes) != nullptr; },
                 .footprint = {target.allocation}});
  if (!is_async && (target.is_host() || target.syncs_copies())) wait_for(queue);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  return allocate(address, cudaMemoryTypeDevice, bytes);
}

cudaError_t cudaMallocManaged(void** address, std::size_t bytes, unsigned /*flags*/) {
  return allocate(address, cudaMemoryTypeManaged, bytes);
}

cudaError_t cudaMallocHost(void** address, std::size_t bytes) {
  return allocate(address, cudaMemoryTypeHost, bytes);
}

cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned flags) {
  if ((flags & ~(cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined)) != 0)
    return last_error = cudaErrorInvalidValue;
  return cudaMallocHost(address, bytes);
}

cudaError_t cudaFree(void* address) { return release(address, false); }
cudaError_t cudaFreeHost(void* address) { return release(address, true); }

cudaError_t cudaHostRegister(void* address, std::size_t bytes, unsigned /*flags*/) {
  return answer([&] {
    require(address != nullptr && bytes > 0);
    const std::span range(static_cast<std::byte*>(address), bytes);
    require(!find_allocation(address) && !find_allocation(&range.back()),
            cudaErrorHostMemoryAlreadyRegistered);
    add_allocation(std::make_shared<Allocation>(runtime_context(), range));
  });
}

cudaError_t cudaHostUnregister(void* address) {
  return answer([&] {
    const std::shared_ptr<Allocation> allocation = find_allocation(address);
    require(allocation && allocation->is_callers() && allocation->bytes().data() == address,
            cudaErrorHostMemoryNotRegistered);
    free_allocation(allocation);
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned flags) {
  return answer([&] {
    const std::shared_ptr<Allocation> allocation = find_allocation(on_host);
    require(flags == 0 && allocation && allocation->type() == cudaMemoryTypeHost);
    out(on_device) = on_host;
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return answer([&] {
    out(total) = options().memory_bytes;
    out(free) = *total - std::min<std::size_t>(runtime_context().used_bytes, *total);
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return answer([&] {
    const int device = runtime_context().device;
    out(attributes) = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    const std::shared_ptr<Allocation> allocation = find_allocation(address);
    if (!allocation) return;
    attributes->type = allocation->type();
    attributes->device = allocation->context().device;
    if (allocation->is_reachable_from(device)) attributes->devicePointer = const_cast<void*>(address);
    if (allocation->type() != cudaMemoryTypeDevice) attributes->hostPointer = const_cast<void*>(address);
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return answer([&] { copy(to, from, bytes, kind, nullptr, false); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return answer([&] { copy(to, from, bytes, kind, stream, true); });
}

cudaError_t cudaMemset(void* to, int value, std::size_t bytes) {
  return answer([&] { fill(to, value, bytes, nullptr, false); });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return answer([&] { fill(to, value, bytes, stream, true); });
}

}  // extern "C"
