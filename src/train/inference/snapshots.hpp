#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/gpu.hpp"
#include "train/inference/turn_lock.hpp"
#include "train/step/arenas.hpp"
#include "train/step/model_buffers.hpp"
#include "train/strategies/tables.hpp"

namespace gradwire {

class Trainer;

namespace train {

/// A copy of a model between two updates.
struct Snapshot {
  /// Not zero, and no other state of any Trainer has it.
  std::uint64_t version = 0;
  std::int64_t step = 0;
  /// The parameters, and then the buffers.
  std::vector<Tensor> values;
};

/// Lets any thread copy a Replica's model. Weights stand still except during an update, so a copy runs beside
/// forward and backward, and a step that nobody watches pays for one idle lock.
class Snapshots {
 public:
  Snapshots(const Arenas& arenas, const ModelBuffers& buffers, const Tables& tables,
            const std::atomic<std::thread::id>& mender);

  /// All that changes the weights or the agreed buffers runs as `work`. Afterwards they are those of `step`,
  /// or without one still of the same step.
  template <class Work>
  void change(std::optional<std::int64_t> step, const Work& work) {
    const std::lock_guard turn(turns_);
    version_ = 0;
    work();
    publish(step.value_or(step_));
  }

  /// From `work` until the next `change` the arenas may be gone, and then others in their place.
  template <class Work>
  void suspend(const Work& work) {
    const std::lock_guard turn(turns_);
    version_ = 0;
    work();
  }

  /// Nothing if the model still has version `known`, or none while the job regroups: then it waits only if
  /// `known` is zero. The copy is finished, for every stream.
  [[nodiscard]] std::optional<Snapshot> take(Device device, std::uint64_t known) const;

  /// The model's own tensors, in the order of a snapshot's. Other threads may read names, shapes and dtypes.
  [[nodiscard]] std::span<const NamedTensor> originals() const { return originals_; }

  /// The name of a table, if the model has one.
  [[nodiscard]] const std::optional<std::string>& table() const { return table_; }

 private:
  void publish(std::int64_t step);

  const Arenas& arenas_;
  const ModelBuffers& buffers_;
  std::vector<NamedTensor> originals_;
  std::optional<std::string> table_;

  const std::atomic<std::thread::id>& mender_;

  mutable TurnLock turns_;
  /// Zero after a change that threw.
  std::uint64_t version_ = 0;
  std::int64_t step_ = 0;
  /// On a GPU, the end of the latest change.
  std::unique_ptr<GpuEvent> changed_;
};

}  // namespace train

struct TrainerAccess {
  static const train::Snapshots& snapshots(const Trainer& trainer);
};

}  // namespace gradwire
