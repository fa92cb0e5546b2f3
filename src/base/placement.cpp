#include "base/placement.hpp"

#include <optional>
#include <utility>

#include "base/gpu.hpp"
#include "base/log.hpp"

namespace gradwire {
namespace {

thread_local const Placement* innermost = nullptr;

void order(GpuEvent& event, Stream earlier, Stream later) {
  event.record(earlier);
  event.hold_back(later);
}

}  // namespace

Placement::Placement(Device device, Stream stream)
    : device(device), stream(stream), outer(std::exchange(innermost, this)) {}

Placement::~Placement() { innermost = outer; }

Stream stream_of(Device device) {
  const Placement* placement = innermost;
  while (placement != nullptr && placement->device != device) placement = placement->outer;
  return placement != nullptr ? placement->stream : Stream{};
}

Device current_device() { return innermost != nullptr ? innermost->device : Device::cpu(); }

Stream current_stream() {
  const Placement* placement = innermost;
  while (placement != nullptr && placement->device.is_cpu()) placement = placement->outer;
  return placement != nullptr ? placement->stream : Stream{};
}

struct DeviceScope::State {
  State(Device device, Stream stream) : outer_stream(stream_of(device)), placement(device, stream) {}

  Stream outer_stream;
  Placement placement;
  std::optional<Gpu::Current> current;
  /// Null if the stream is the outer one.
  std::unique_ptr<GpuEvent> edge;
};

DeviceScope::DeviceScope(Device device) : DeviceScope(device, stream_of(device)) {}

DeviceScope::DeviceScope(Device device, Stream stream) {
  if (device.is_cpu()) {
    state_ = std::make_unique<State>(Device::cpu(), Stream{});
    return;
  }
  Gpu& gpu = gpu_of(device);
  state_ = std::make_unique<State>(device, gpu.portable(stream));
  state_->current.emplace(gpu);
  if (state_->placement.stream == state_->outer_stream) return;
  state_->edge = gpu.make_event();
  state_->edge->record(state_->placement.stream);  // the one call that refuses another GPU's stream
  order(*state_->edge, state_->outer_stream, state_->placement.stream);
}

DeviceScope::~DeviceScope() {
  try {
    if (state_->edge) order(*state_->edge, state_->placement.stream, state_->outer_stream);
  } catch (const std::exception& error) {
    log(LogLevel::error, "leaving a DeviceScope: {}", error.what());
  }
}

}  // namespace gradwire
