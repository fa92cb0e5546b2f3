// Stands in for libcudart: kernels, and the functions that nvcc's generated code calls.

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>

#include "cuda/stand_in/runtime.hpp"
#include "cuda/stand_in/twins.hpp"

using namespace gradwire::stand_in;

namespace {

struct Kernel {
  void** binary;
  std::string symbol;
  const NamedTwin* twin = nullptr;
};

struct Kernels {
  std::mutex mutex;
  /// By the address of the host's stub.
  std::map<const void*, Kernel> all;
};

Kernels& kernels() {
  static auto* const instance = new Kernels;
  return *instance;
}

const NamedTwin& twin_of(const void* stub) {
  std::unique_lock lock(kernels().mutex);
  const auto found = kernels().all.find(stub);
  require(found != kernels().all.end(), cudaErrorInvalidDeviceFunction);
  Kernel& kernel = found->second;
  if (kernel.twin != nullptr) return *kernel.twin;
  lock.unlock();  // this loads libraries, and another thread may be registering kernels from within the
                  // loader
  const NamedTwin& twin = find_twin(kernel.symbol);
  lock.lock();
  return *(kernel.twin = &twin);
}

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;

bool fits(dim3 size, dim3 most) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= most.x && size.y <= most.y && size.z <= most.z;
}

/// Whether this number, high enough to be no pair of sizes, is an address that the host can read.
bool points_to_pageable(void* address) {
  constexpr std::uintptr_t lowest = 0x5500'0000'0000;
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  if (number < lowest || number >> 48U != 0) return false;
  if (Arena::device().contains(address) || Arena::host().contains(address)) return false;
  // A kernel may pass on the address of a literal, as that of an op's name in an objection.
  if (Dl_info library{}; dladdr(address, &library) != 0) return false;
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

/// A twin could follow any pointer, so those that a GPU could not are looked for among the arguments.
Footprint guess_footprint(const std::string& name, std::span<const std::byte> arguments, int device) {
  Footprint footprint;
  for (; arguments.size() >= sizeof(void*); arguments = arguments.subspan(sizeof(void*))) {
    void* address = nullptr;
    std::memcpy(&address, arguments.data(), sizeof address);
    if (address == nullptr) continue;
    if (std::shared_ptr<Allocation> allocation = find_allocation(address)) {
      if (!allocation->is_reachable_from(device)) {
        misuse(fmt::format("{} runs on GPU {}, but was given memory of GPU {}", name, device,
                           allocation->context().device));
      }
      footprint.push_back(std::move(allocation));
    } else if (points_to_pageable(address)) {
      misuse(fmt::format("{} was given a pointer to host memory that is not pinned", name));
    }
  }
  return footprint;
}

void launch(const void* stub, const Configuration& configuration, void** arguments) {
  constexpr std::size_t most_argument_bytes = 4096;
  const Context& context = runtime_context();
  const std::shared_ptr<Queue> queue = queue_of(configuration.stream);
  const dim3 grid = configuration.grid;
  const dim3 block = configuration.block;
  require(&queue->context == &context, cudaErrorInvalidResourceHandle);
  require(fits(grid, {0x7fff'ffff, 0xffff, 0xffff}) && fits(block, {1024, 1024, 64}) &&
              block.x * block.y * block.z <= 1024,
          cudaErrorInvalidConfiguration);
  const NamedTwin& kernel = twin_of(stub);
  require(kernel.twin.argument_bytes <= most_argument_bytes);
  if (configuration.shared_bytes != 0)
    misuse(kernel.name + " asks for dynamic shared memory, which twins lack");

  std::vector<std::byte> packed(kernel.twin.argument_bytes);
  std::vector<std::byte> unpadded(packed.size());
  kernel.twin.pack(arguments, packed.data(), unpadded.data());
  Footprint footprint = guess_footprint(kernel.name, unpadded, context.device);
  const auto run = [&kernel, grid, block, packed = std::move(packed)] {
    kernel.twin.run(kernel.name.c_str(), grid, block, packed.data(), options().seed);
    return true;
  };
  submit(queue,
         {.name = kernel.name, .run = run, .footprint = std::move(footprint), .is_footprint_guessed = true});
  count_kernel();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names, from crt/host_runtime.h
extern "C" {

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return answer([&] { launch(stub, {grid, block, shared_bytes, stream}, arguments); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return answer([&] {
    require(function != nullptr);
    submit(queue_of(stream), {.name = "a host function", .run = [=] {
                                function(argument);
                                return true;
                              }});
  });
}

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
char __cudaInitModule(void** /*binary*/) { return 1; }

void __cudaUnregisterFatBinary(void** binary) {
  if (!has_driver_started()) return;  // in a forked child, the lock may never come free
  const std::scoped_lock lock(kernels().mutex);
  std::erase_if(kernels().all, [&](const auto& entry) { return entry.second.binary == binary; });
}

void __cudaRegisterFunction(void** binary, const char* stub, char* /*function*/, const char* symbol,
                            int /*thread_limit*/, uint3* /*thread*/, uint3* /*block*/, dim3* /*block_size*/,
                            dim3* /*grid_size*/, int* /*warp_size*/) {
  const std::scoped_lock lock(kernels().mutex);
  kernels().all.insert_or_assign(stub, Kernel{binary, symbol});
}

// A twin has its own copy of each __device__ variable.
void __cudaRegisterVar(void** /*binary*/, char* /*on_host*/, char* /*on_device*/, const char* /*symbol*/,
                       int /*is_extern*/, std::size_t /*bytes*/, int /*is_constant*/, int /*is_global*/) {}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes, void* stream) {
  if (configurations.empty()) return last_error = cudaErrorMissingConfiguration;
  *grid = configurations.back().grid;
  *block = configurations.back().block;
  *shared_bytes = configurations.back().shared_bytes;
  *static_cast<cudaStream_t*>(stream) = configurations.back().stream;
  configurations.pop_back();
  return cudaSuccess;
}

// CUDA 13 launches through a handle, which here is the stub's address.
cudaError_t __cudaGetKernel(void** handle, const void* stub) {
  *handle = const_cast<void*>(stub);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(void* handle, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
