#include "diagnose/cuda.hpp"

#include <cstdio>
#include <cstdlib>

#include "base/clock.hpp"
#include "base/errand.hpp"
#include "base/fail.hpp"
#include "base/gpu.hpp"

namespace gradwire::diagnose {
namespace {

// CUDA's own exit handlers would wait for the thread that hangs.
void skip_exit_handlers() {
  const auto leave = [](int status, void*) {
    std::fflush(nullptr);
    std::_Exit(status);
  };
  on_exit(leave, nullptr);
}

}  // namespace

Cuda inspect_cuda(const GpuCheck& check, std::chrono::seconds patience) {
  const auto finish = [patience, deadline = Clock::now() + patience](Errand& errand) {
    if (errand.ends_by(deadline)) return;
    skip_exit_handlers();
    fail<Timeout>("CUDA has not answered after {} s", patience.count());
  };

  Cuda cuda;
  std::vector<Errand> checks;
  try {
    Errand first_listing("gradwire-cuda", [] { gradwire::list_gpus(); });  // only the first asks CUDA
    finish(first_listing);
    for (const GpuInfo& info : gradwire::list_gpus()) {
      cuda.gpus.push_back(
          {to_string(info.device), info.name, info.pci_address, info.memory_bytes, info.capability});
      if (check) checks.emplace_back("gradwire-cuda", [check, device = info.device] { check(device); });
    }
  } catch (const Error& error) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
    return {.why_none = error.what(),
            .is_hidden = visible != nullptr && (*visible == '\0' || *visible == '-')};
  }
  for (std::size_t i = 0; i < checks.size(); ++i) {
    try {
      finish(checks[i]);
      cuda.gpus[i].status = CudaGpu::Status::works;
    } catch (const std::exception& error) {
      cuda.gpus[i].status = CudaGpu::Status::broken;
      cuda.gpus[i].reason = error.what();
    }
  }
  return cuda;
}

}  // namespace gradwire::diagnose
