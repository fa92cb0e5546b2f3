#include "kernels/backend.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <string>

#include "base/fail.hpp"
#include "base/gpu.hpp"
#include "base/module.hpp"
#include "kernels/cpu/backend.hpp"

namespace gradwire::kernels {
namespace {

using MakeBackend = Backend* (*)(Gpu&);

MakeBackend cuda_entry() {
  try {
    return reinterpret_cast<MakeBackend>(load_module("cuda_kernels", "gradwire_cuda_backend"));
  } catch (const Absent& absent) {
    fail<Absent>("the GPU kernels, which need cuBLASLt and cuDNN 9, cannot be used, since {}", absent.what());
  }
}

/// One GPU's back end, once it has passed its check.
class CheckedBackend {
 public:
  Backend& get(Gpu& gpu) {
    if (Backend* const backend = passed_) return *backend;
    const std::scoped_lock lock(mutex_);
    if (passed_ == nullptr) passed_ = cuda_entry()(gpu);
    return *passed_;
  }

 private:
  std::atomic<Backend*> passed_ = nullptr;
  std::mutex mutex_;
};

}  // namespace

void require_cuda_kernels() { cuda_entry(); }

Backend& backend_for(Device device) {
  if (device.is_cpu()) return cpu::backend();
  Gpu& gpu = gpu_of(device);
  // Never destroyed, like the GPUs.
  static auto* const backends = new std::vector<CheckedBackend>(list_gpus().size());
  return (*backends)[static_cast<std::size_t>(device.index)].get(gpu);
}

}  // namespace gradwire::kernels
