#include "diagnose/cuda.hpp"

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <future>
#include <thread>

#include "base/clock.hpp"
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

/// Unlike std::async's work, it can be given up.
template <class Result>
class Errand {
 public:
  explicit Errand(std::function<Result()> work) {
    std::packaged_task<Result()> task(std::move(work));
    result_ = task.get_future();
    thread_ = std::thread(std::move(task));
  }
  Errand(Errand&&) noexcept = default;
  ~Errand() {
    if (thread_.joinable()) thread_.detach();
  }

  Result finish(Instant start, std::chrono::seconds patience) {
    if (result_.wait_until(start + patience) != std::future_status::ready) {
      skip_exit_handlers();
      fail<Timeout>("CUDA has not answered after {} s", patience.count());
    }
    thread_.join();
    return result_.get();
  }

 private:
  std::future<Result> result_;
  std::thread thread_;
};

}  // namespace

Cuda inspect_cuda(const GpuCheck& check, std::chrono::seconds patience) {
  const Instant start = Clock::now();
  Cuda cuda;
  std::vector<Errand<void>> checks;
  try {
    Errand<std::vector<GpuInfo>> listing([] { return gradwire::list_gpus(); });
    for (const GpuInfo& info : listing.finish(start, patience)) {
      cuda.gpus.push_back(
          {to_string(info.device), info.name, info.pci_address, info.memory_bytes, info.capability});
      if (check) checks.emplace_back([check, device = info.device] { check(device); });
    }
  } catch (const Error& error) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
    return {.why_none = error.what(),
            .is_hidden = visible != nullptr && (*visible == '\0' || *visible == '-')};
  }
  for (std::size_t i = 0; i < checks.size(); ++i) {
    try {
      checks[i].finish(start, patience);
      cuda.gpus[i].status = CudaGpu::Status::works;
    } catch (const std::exception& error) {
      cuda.gpus[i].status = CudaGpu::Status::broken;
      cuda.gpus[i].reason = error.what();
    }
  }
  return cuda;
}

}  // namespace gradwire::diagnose
