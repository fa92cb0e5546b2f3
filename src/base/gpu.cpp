#include "base/gpu.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <string_view>
#include <thread>

#include "base/clock.hpp"
#include "base/fail.hpp"
#include "base/module.hpp"
#include "base/settings.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

GpuDriver& load_driver() {
  try {
    return *reinterpret_cast<GpuDriver* (*)()>(load_module("cuda", "gradwire_gpu_driver"))();
  } catch (const Absent& absent) {
    const auto misses = [&](std::string_view file) {
      return std::string_view(absent.what()).find(fmt::format("{}: cannot open", file)) != std::string::npos;
    };
    if (misses("libcuda.so.1")) fail<Absent>("this machine has no NVIDIA driver (libcuda.so.1 is missing)");
    if (misses("libgradwire_cuda.so")) fail<Absent>("this build of gradwire has no CUDA module");
    fail<Absent>("CUDA cannot be used, since {}", absent.what());
  }
}

struct Gpus {
  GpuDriver& driver = load_driver();
  std::vector<GpuInfo> all = driver.list();
  std::uint32_t generation = fork_generation();
  std::mutex opening;
  std::array<std::atomic<Gpu*>, most_gpus> opened{};
};

// Never destroyed: a tensor with static lifetime is freed while the process exits.
Gpus& gpus() {
  static auto* const instance = new Gpus;
  if (instance->generation != fork_generation())
    fail<Absent>("CUDA does not work in a child that was forked after its parent had used it");
  return *instance;
}

}  // namespace

Duration gpu_patience() {
  static const Duration limit = to_duration(read_seconds(Setting::stall_timeout));
  return limit;
}

void give_up_on_gpu() {
  fail<Timeout>("the GPU has not finished its queued work after {:g} s; raise {} if it takes that long",
                to_seconds(gpu_patience()), name_of(Setting::stall_timeout));
}

void GpuEvent::wait() {
  // Most waits end within a step's tail, which is shorter than the shortest sleep.
  constexpr Duration spin = 2ms;
  for (const Instant start = Clock::now(); !is_reached();) {
    const Duration waited = Clock::now() - start;
    if (waited > gpu_patience()) give_up_on_gpu();
    waited < spin ? std::this_thread::yield() : std::this_thread::sleep_for(20us);
  }
}

const std::vector<GpuInfo>& list_gpus() { return gpus().all; }

Gpu& gpu_of(Device device) {
  Gpus* known = nullptr;
  try {
    known = &gpus();
  } catch (const Absent& absent) {
    fail("there is no {}: {}", to_string(device), absent.what());
  }
  const auto index = static_cast<std::size_t>(device.index);
  if (const std::size_t count = std::min(known->all.size(), most_gpus); device.is_cpu() || index >= count) {
    fail("there is no GPU {}: this process sees cuda:0{}", to_string(device),
         count == 1 ? " alone" : fmt::format(" to cuda:{}", count - 1));
  }
  std::atomic<Gpu*>& gpu = known->opened[index];
  if (gpu == nullptr) {
    const std::scoped_lock lock(known->opening);
    if (gpu == nullptr) gpu = known->driver.open(known->all[index]).release();
  }
  return *gpu;
}

}  // namespace gradwire
