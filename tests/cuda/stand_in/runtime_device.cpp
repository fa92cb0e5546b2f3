// Stands in for libcudart: errors, devices, streams and events.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cuda/stand_in/runtime.hpp"

using namespace gradwire::stand_in;

namespace {

constexpr int greatest_priority = -5;

struct ErrorText {
  cudaError_t status;
  const char* name;
  const char* text;
};

ErrorText text_of(cudaError_t status) {
#define ENTRY(status, text) \
  ErrorText { status, #status, text }
  static constexpr std::array known{
      ENTRY(cudaSuccess, "no error"),
      ENTRY(cudaErrorInvalidValue, "invalid argument"),
      ENTRY(cudaErrorMemoryAllocation, "out of memory"),
      ENTRY(cudaErrorInitializationError, "initialization error"),
      ENTRY(cudaErrorInvalidConfiguration, "invalid configuration argument"),
      ENTRY(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
      ENTRY(cudaErrorInvalidDeviceFunction, "invalid device function"),
      ENTRY(cudaErrorNoDevice, "no CUDA-capable device is detected"),
      ENTRY(cudaErrorInvalidDevice, "invalid device ordinal"),
      ENTRY(cudaErrorInvalidResourceHandle, "invalid resource handle"),
      ENTRY(cudaErrorNotReady, "device not ready"),
      ENTRY(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
      ENTRY(cudaErrorHostMemoryAlreadyRegistered,
            "part or all of the requested memory range is already mapped"),
      ENTRY(cudaErrorHostMemoryNotRegistered, "pointer does not correspond to a registered memory region"),
      ENTRY(cudaErrorNotPermitted, "operation not permitted"),
      ENTRY(cudaErrorNotSupported, "operation not supported"),
  };
#undef ENTRY
  const auto* found = std::ranges::find(known, status, &ErrorText::status);
  return found != known.end() ? *found
                              : ErrorText{status, "unrecognized error code", "unrecognized error code"};
}

/// An H100, with fewer multiprocessors so that grids which are sized by them loop on small inputs.
cudaDeviceProp properties_of(int device) {
  const int place = options().visible.at(context_of(device).device);
  cudaDeviceProp gpu{};
  std::strcpy(gpu.name, "Stand-in GPU");
  std::memset(gpu.uuid.bytes, 0xa0 + place, sizeof gpu.uuid.bytes);
  gpu.pciDomainID = 0xfff0;  // which no machine has
  gpu.pciBusID = 0x10 + place;
  gpu.totalGlobalMem = options().memory_bytes;
  gpu.major = options().capability / 10;
  gpu.minor = options().capability % 10;
  gpu.multiProcessorCount = 4;
  gpu.warpSize = 32;
  gpu.maxThreadsPerBlock = 1024;
  gpu.maxThreadsPerMultiProcessor = 2048;
  gpu.sharedMemPerBlock = std::size_t{48} << 10U;
  std::ranges::copy(std::array{1024, 1024, 64}, gpu.maxThreadsDim);
  std::ranges::copy(std::array{0x7fff'ffff, 0xffff, 0xffff}, gpu.maxGridSize);
  gpu.unifiedAddressing = gpu.canMapHostMemory = gpu.managedMemory = gpu.gpuDirectRDMASupported = 1;
  gpu.gpuDirectRDMAWritesOrdering =
      options().orders_writes ? cudaGPUDirectRDMAWritesOrderingOwner : cudaGPUDirectRDMAWritesOrderingNone;
  return gpu;
}

int attribute_of(const cudaDeviceProp& gpu, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return gpu.major;
    case cudaDevAttrComputeCapabilityMinor:
      return gpu.minor;
    case cudaDevAttrMultiProcessorCount:
      return gpu.multiProcessorCount;
    case cudaDevAttrMaxThreadsPerBlock:
      return gpu.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return gpu.maxThreadsPerMultiProcessor;
    case cudaDevAttrWarpSize:
      return gpu.warpSize;
    case cudaDevAttrGPUDirectRDMAWritesOrdering:
      return gpu.gpuDirectRDMAWritesOrdering;
    default:
      misuse(
          fmt::format("cudaDeviceGetAttribute does not know attribute {} yet", static_cast<int>(attribute)));
  }
}

/// "Not ready" is an answer, so it does not become the thread's last error.
template <class Question>
cudaError_t answer_poll(Question is_ready) {
  bool ready = false;
  const cudaError_t status = answer([&] { ready = is_ready(); });
  return status == cudaSuccess && !ready ? cudaErrorNotReady : status;
}

}  // namespace

extern "C" {

const char* cudaGetErrorName(cudaError_t status) { return text_of(status).name; }
const char* cudaGetErrorString(cudaError_t status) { return text_of(status).text; }

cudaError_t cudaPeekAtLastError() {
  const cudaError_t sticky = context_stack().empty() ? cudaSuccess : context_stack().back()->failure.load();
  return sticky != cudaSuccess ? sticky : last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t status = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return status;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return status_of([&] { out(version) = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  return answer([&] { out(count) = static_cast<int>(options().visible.size()); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return answer([&] { out(properties) = properties_of(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return answer([&] { out(value) = attribute_of(properties_of(device), attribute); });
}

cudaError_t cudaSetDevice(int device) {
  return answer([&] {
    make_current(&context_of(device));
    context_of(device).is_open = true;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return answer([&] { out(device) = std::max(current_device(), 0); });
}

cudaError_t cudaDeviceSynchronize() {
  return answer([] { wait_for(runtime_context()); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return answer([&] {
    runtime_context();
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = greatest_priority;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return answer([&] {
    require(stream != nullptr && (flags & ~cudaStreamNonBlocking) == 0);
    *stream = create_stream(flags == cudaStreamDefault, std::clamp(priority, greatest_priority, 0));
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return answer([&] { destroy_stream(stream); });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return answer(
      [&] { out(flags) = queue_of(stream)->is_blocking ? cudaStreamDefault : cudaStreamNonBlocking; });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return answer([&] { out(priority) = queue_of(stream)->priority; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return answer([&] { wait_for(queue_of(stream)); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return answer_poll([&] { return poll(queue_of(stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return answer([&] {
    require(flags == cudaEventWaitDefault);
    hold_back(stream, event);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return answer([&] {
    require(event != nullptr && (flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) == 0);
    *event = create_event();
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return answer([&] { destroy_event(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return answer([&] { record(event, stream); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return answer([&] { wait_for(event); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return answer_poll([&] { return poll(event); });
}

}  // extern "C"
