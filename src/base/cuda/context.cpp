#include "base/cuda/context.hpp"

#include "base/fail.hpp"

namespace gradwire::cuda {

void check(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(status, &text);
  fail<Error>("CUDA cannot {}: {} (driver error {})", action, text != nullptr ? text : "unknown error",
              static_cast<int>(status));
}

Context::Context(int index) {
  check(cuDeviceGet(&device_, index), "find the GPU");
  check(cuDevicePrimaryCtxRetain(&context_, device_), "open the GPU");
}

void Context::enter() const { check(cuCtxPushCurrent(context_), "select the GPU"); }

void Context::leave() noexcept {
  CUcontext left = nullptr;
  cuCtxPopCurrent(&left);
}

}  // namespace gradwire::cuda
