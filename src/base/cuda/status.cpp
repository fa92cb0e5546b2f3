#include "base/cuda/status.hpp"

#include <string_view>

#include "base/fail.hpp"

namespace gradwire::cuda {
namespace {

std::string_view advice_on(cudaError_t status) {
  switch (status) {
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorLaunchFailure:
    case cudaErrorAssert:
      return ". An earlier kernel has failed, and this process cannot use the GPU again. compute-sanitizer "
             "with GRADWIRE_GPU_CACHE=off finds it";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return ". Build gradwire with this GPU in CMAKE_CUDA_ARCHITECTURES";
    case cudaErrorInsufficientDriver:
    case cudaErrorSystemDriverMismatch:
      return ". Update the driver, or build gradwire with the CUDA version that `nvidia-smi` shows";
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
      return ". The GPU has a hardware fault; look for Xid in `dmesg`";
    case cudaErrorInvalidResourceHandle:
      return ". The stream may belong to another GPU, or have been destroyed";
    case cudaErrorDevicesUnavailable:
      return ". Another process may hold the GPU in exclusive mode";
    default:
      return "";
  }
}

}  // namespace

void fail_with(cudaError_t status, const char* action) {
  cudaGetLastError();  // or the host program would take it for an error of its own
  fail<Error>("CUDA cannot {}: {} ({}){}", action, cudaGetErrorString(status), cudaGetErrorName(status),
              advice_on(status));
}

}  // namespace gradwire::cuda
