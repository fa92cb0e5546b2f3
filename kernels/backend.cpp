#include "kernels/backend.hpp"

#include <array>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "base/fail.hpp"
#include "base/gpu.hpp"
#include "base/module.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/self_check.hpp"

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

std::unique_ptr<Backend> make_checked_backend(Gpu& gpu) {
  std::unique_ptr<Backend> backend(cuda_entry()(gpu));
  // On a stream of its own, it neither waits for the host program's work nor holds that up.
  const std::shared_ptr<const Stream> stream = gpu.make_stream();
  const auto upload = [&](std::byte* to, std::span<const std::byte> from) { gpu.upload(to, from, *stream); };
  const auto download = [&](std::span<std::byte> to, const std::byte* from) {
    gpu.download(std::array{Gpu::Download{to, from}}, *stream);
  };
  const GpuInfo& info = gpu.info();
  compare_with_cpu({fmt::format("{} ({} at {})", to_string(info.device), info.name, info.pci_address),
                    *backend, *stream, upload, download});
  return backend;
}

/// One GPU's back end, once it has passed its check.
class CheckedBackend {
 public:
  Backend& get(Gpu& gpu) {
    if (Backend* const backend = passed_) return *backend;
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    try {
      if (passed_ == nullptr) passed_ = make_checked_backend(gpu).release();
    } catch (const OutOfMemory&) {
      throw;  // that may pass
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    }
    return *passed_;
  }

 private:
  std::atomic<Backend*> passed_ = nullptr;
  std::mutex mutex_;
  std::exception_ptr failure_;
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
