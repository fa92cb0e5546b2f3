#include "diagnose/cuda.hpp"

#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/gpu.hpp"

namespace gradwire::diagnose {
namespace {

/// Unlike that of std::async, its future can be given up.
template <class Work>
auto start(Work work) {
  std::packaged_task task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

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
  const Instant deadline = Clock::now() + patience;
  const auto finish = [&](auto future) {
    if (future.wait_until(deadline) != std::future_status::ready) {
      skip_exit_handlers();
      fail<Timeout>("CUDA has not answered after {} s", patience.count());
    }
    return future.get();
  };

  Cuda cuda;
  std::vector<std::future<void>> checks;
  try {
    for (const GpuInfo& info : finish(start([] { return gradwire::list_gpus(); }))) {
      cuda.gpus.push_back(
          {to_string(info.device), info.name, info.pci_address, info.memory_bytes, info.capability});
      if (check) checks.push_back(start([check, device = info.device] { check(device); }));
    }
  } catch (const Error& error) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
    return {.why_none = error.what(),
            .is_hidden = visible != nullptr && (*visible == '\0' || *visible == '-')};
  }
  for (std::size_t i = 0; i < checks.size(); ++i) {
    try {
      finish(std::move(checks[i]));
      cuda.gpus[i].status = CudaGpu::Status::works;
    } catch (const std::exception& error) {
      cuda.gpus[i].status = CudaGpu::Status::broken;
      cuda.gpus[i].reason = error.what();
    }
  }
  return cuda;
}

}  // namespace gradwire::diagnose
