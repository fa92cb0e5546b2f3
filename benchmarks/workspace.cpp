#include "benchmarks/workspace.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <vector>

#include "base/fail.hpp"
#include "base/gpu.hpp"

namespace gradwire::bench {
namespace {

std::vector<std::byte> allocate(std::size_t bytes) {
  try {
    return std::vector<std::byte>(bytes);
  } catch (const std::bad_alloc&) {
    fail<Error>("no memory for a buffer of {} bytes: lower --maxbytes", bytes);
  }
}

std::shared_ptr<std::byte> allocate_buffer(Communicator& world, const SweepOptions& options, Device device) {
  if (options.memory == "registered") {
    const auto memory = std::make_shared<RegisteredMemory>(world.allocate(options.max_bytes, device));
    return {memory, static_cast<std::byte*>(memory->buffer<std::uint8_t>().data)};
  }
  if (!device.is_cpu()) return gpu_of(device).allocate(options.max_bytes, {});
  const auto memory = std::make_shared<std::vector<std::byte>>(allocate(options.max_bytes));
  return {memory, memory->data()};
}

class HostWorkspace final : public Workspace {
 public:
  HostWorkspace(Communicator& world, const SweepOptions& options)
      : input_(allocate(options.max_bytes)), buffer_(allocate_buffer(world, options, Device::cpu())) {}

  std::byte* data() override { return buffer_.get(); }
  void load(const Pattern& pattern, std::size_t bytes) override {
    pattern.fill(std::span(input_).first(bytes));
  }
  void refill(std::size_t from, std::size_t bytes) override {
    std::copy_n(input_.data() + from, bytes, data() + from);
  }
  std::span<const std::byte> result(std::size_t bytes) override { return {data(), bytes}; }

 private:
  std::vector<std::byte> input_;
  std::shared_ptr<std::byte> buffer_;
};

class GpuWorkspace final : public Workspace {
 public:
  GpuWorkspace(Communicator& world, const SweepOptions& options, Device device)
      : gpu_(gpu_of(device)),
        input_(gpu_.allocate(options.max_bytes, {})),
        on_host_(allocate(options.max_bytes)),
        buffer_(allocate_buffer(world, options, device)) {}

  std::byte* data() override { return buffer_.get(); }

  void load(const Pattern& pattern, std::size_t bytes) override {
    pattern.fill(std::span(on_host_).first(bytes));
    gpu_.upload(input_.get(), std::span(on_host_).first(bytes), {});
  }

  void refill(std::size_t from, std::size_t bytes) override {
    gpu_.copy(data() + from, input_.get() + from, bytes, {});
    refilled_->record({});
    refilled_->wait();
  }

  std::span<const std::byte> result(std::size_t bytes) override {
    const std::array parts{Gpu::Download{std::span(on_host_).first(bytes), data()}};
    gpu_.download(parts, {});
    return parts.front().to;
  }

 private:
  Gpu& gpu_;
  std::shared_ptr<std::byte> input_;
  std::vector<std::byte> on_host_;
  std::shared_ptr<std::byte> buffer_;
  std::unique_ptr<GpuEvent> refilled_ = gpu_.make_event();
};

}  // namespace

std::unique_ptr<Workspace> make_workspace(Communicator& world, const SweepOptions& options, Device device) {
  if (device.is_cpu()) return std::make_unique<HostWorkspace>(world, options);
  return std::make_unique<GpuWorkspace>(world, options, device);
}

}  // namespace gradwire::bench
