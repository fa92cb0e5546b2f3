#include "train/inference/snapshots.hpp"

#include <chrono>
#include <thread>

#include <gradwire/context.hpp>

#include "base/placement.hpp"
#include "tensor/impl.hpp"
#include "tensor/transfer.hpp"

namespace gradwire::train {
namespace {

std::atomic<std::uint64_t> versions;

}  // namespace

Snapshots::Snapshots(const Arenas& arenas, const ModelBuffers& buffers, const Tables& tables,
                     const std::atomic<std::thread::id>& mender)
    : arenas_(arenas),
      buffers_(buffers),
      originals_(arenas.parameters().begin(), arenas.parameters().end()),
      mender_(mender) {
  originals_.insert(originals_.end(), buffers.named().begin(), buffers.named().end());
  if (!tables.bags().empty()) table_ = tables.bags().front().name;
  if (!arenas.device().is_cpu()) changed_ = gpu_of(arenas.device()).make_event();
}

void Snapshots::publish(std::int64_t step) {
  if (changed_) changed_->record(stream_of(arenas_.device()));
  step_ = step;
  version_ = ++versions;
}

std::optional<Snapshot> Snapshots::take(Device device, std::uint64_t known) const {
  std::unique_lock turn(turns_);
  while (version_ == 0 && mender_ != std::thread::id{}) {
    if (known != 0) return std::nullopt;
    if (mender_ == std::this_thread::get_id()) break;
    turn.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
    turn.lock();
  }
  if (version_ == 0)
    fail<Error>(
        "update_from: the Trainer failed in the middle of an update, so its weights are of no one step");
  if (version_ == known) return std::nullopt;

  Snapshot snapshot{.version = version_, .step = step_};
  const auto copy = [&](const Tensor& source) {
    overwrite(snapshot.values.emplace_back(make_like(source, device)), source);
  };
  if (changed_) changed_->hold_back(stream_of(arenas_.device()));
  // Not from the parameters, which another Trainer may be moving, nor from the buffers that a step changes.
  for (std::size_t index = 0; index < arenas_.size(); ++index)
    copy(arenas_.part_of(arenas_.weights(), index));
  for (std::size_t index = 0; index < buffers_.named().size(); ++index) copy(buffers_.agreed(index));
  if (!device.is_cpu()) synchronize();
  return snapshot;
}

}  // namespace gradwire::train
