// Stands in for libcuda: contexts, and what adapters need of memory.

#include <cuda.h>
#include <fmt/core.h>
#include <unistd.h>

#include "cuda/stand_in/memory.hpp"

using namespace gradwire::stand_in;

namespace {

// The driver and the runtime number their errors alike.
template <class Call>
CUresult answer(Call call) {
  return has_driver_started() ? static_cast<CUresult>(status_of(call)) : CUDA_ERROR_NOT_INITIALIZED;
}

CUcontext handle_of(Context* context) { return reinterpret_cast<CUcontext>(context); }

Context& context_behind(CUcontext handle) {
  for (int device = 0; device < std::ssize(options().visible); ++device) {
    Context& context = context_of(device);
    if (handle_of(&context) == handle && context.is_open) return context;
  }
  throw Refusal{cudaErrorDeviceUninitialized};
}

/// Unlike the runtime, the driver opens nothing by itself.
Context& current_context() {
  require(!context_stack().empty(), cudaErrorDeviceUninitialized);
  return *context_stack().back();
}

std::shared_ptr<Allocation> device_allocation(CUdeviceptr address) {
  current_context().require_health();
  std::shared_ptr<Allocation> allocation = find_allocation(reinterpret_cast<void*>(address));
  require(allocation && allocation->type() == cudaMemoryTypeDevice);
  return allocation;
}

const char* text_of(CUresult status) {
  switch (status) {
    case CUDA_SUCCESS:
      return "no error";
    case CUDA_ERROR_INVALID_VALUE:
      return "invalid argument";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "initialization error";
    case CUDA_ERROR_NO_DEVICE:
      return "no CUDA-capable device is detected";
    case CUDA_ERROR_INVALID_DEVICE:
      return "invalid device ordinal";
    case CUDA_ERROR_INVALID_CONTEXT:
      return "invalid device context";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      return "an illegal memory access was encountered";
    case CUDA_ERROR_NOT_SUPPORTED:
      return "operation not supported";
    default:
      return nullptr;
  }
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  return flags == 0 ? static_cast<CUresult>(status_of(start_driver)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult status, const char** text) {
  *text = text_of(status);
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  return answer([&] { *device = context_of(index).device; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return answer([&] {
    context_of(device);
    if (attribute != CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)
      misuse(fmt::format("cuDeviceGetAttribute does not know attribute {} yet", static_cast<int>(attribute)));
    *value = options().has_dma_buf ? 1 : 0;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return answer([&] {
    context_of(device).is_open = true;
    *context = handle_of(&context_of(device));
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  return answer([&] {
    *flags = 0;
    *is_active = context_of(device).is_open ? 1 : 0;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return answer([&] { context_stack().push_back(&context_behind(context)); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return answer([&] {
    Context& left = current_context();
    if (context != nullptr) *context = handle_of(&left);
    context_stack().pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return answer([&] { make_current(context == nullptr ? nullptr : &context_behind(context)); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return answer([&] { *context = context_stack().empty() ? nullptr : handle_of(&current_context()); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return answer([&] { *device = current_context().device; });
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return answer([&] {
    require(value != nullptr && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    device_allocation(address)->syncs_copies = *static_cast<const unsigned*>(value) != 0;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* first, std::size_t* bytes, CUdeviceptr address) {
  return answer([&] {
    const std::span<std::byte> range = device_allocation(address)->bytes();
    if (first != nullptr) *first = reinterpret_cast<CUdeviceptr>(range.data());
    if (bytes != nullptr) *bytes = range.size();
  });
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, std::size_t bytes,
                                       CUmemRangeHandleType type, unsigned long long flags) {
  return answer([&] {
    const auto page = static_cast<std::size_t>(getpagesize());
    const std::span range(reinterpret_cast<std::byte*>(address), bytes);
    require(options().has_dma_buf, cudaErrorNotSupported);
    require(handle != nullptr && type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0);
    require(bytes > 0 && address % page == 0 && bytes % page == 0);
    require(device_allocation(address)->holds(range.data(), bytes));
    *static_cast<int*>(handle) = export_dma_buf(range);
  });
}

}  // extern "C"
