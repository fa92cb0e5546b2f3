#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <gradwire/trainer.hpp>

#include "data/source.hpp"
#include "tensor/context.hpp"
#include "train/arenas.hpp"
#include "train/buckets.hpp"
#include "train/failure_relay.hpp"
#include "train/status.hpp"
#include "train/updater.hpp"

namespace gradwire::train {

/// What came of a step. The same on every rank.
struct StepOutcome {
  Tally tally;
  bool skipped = false;
  std::optional<double> gradient_norm;
  bool stop = false;
};

/// This rank's copy of the model, kept equal to the other ranks'. It knows nothing of epochs or files.
/// All ranks make the same calls.
class Replica {
 public:
  /// The ranks have agreed on the parameters and options, and the options are valid and name a device.
  Replica(Communicator& world, FailureRelay& failures, std::vector<NamedTensor> parameters, LossFunction loss,
          const Optimizer& optimizer, const TrainerOptions& options);

  /// Changes the weights on all ranks or on none. `stop` is this rank's request, which it clears and passes
  /// on.
  StepOutcome step(const Batch& batch, const SamplePosition& position, double lr, std::atomic<bool>& stop);

  Evaluation evaluate(Source data, std::int64_t batch);

  [[nodiscard]] std::span<const NamedTensor> weights() const { return arenas_->parameters(); }
  [[nodiscard]] bool is_skipping() const { return skipped_in_a_row_ > 0; }
  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] Device device() const { return arenas_->device(); }
  [[nodiscard]] Updater& updater() { return *updater_; }

  /// Gives every rank the weights of rank 0.
  void spread_weights();

 private:
  [[nodiscard]] Context settings(bool recording) const;
  void follow_frozen_set();
  void skip_step(std::uint64_t step, std::optional<std::size_t> own_non_finite);
  std::optional<double> update(const Status& all, double lr);

  Communicator& world_;
  FailureRelay& failures_;
  LossFunction loss_;
  const TrainerOptions& options_;
  int threads_;
  std::unique_ptr<Arenas> arenas_;
  BucketQueue buckets_;
  std::unique_ptr<Updater> updater_;
  StatusExchange statuses_;
  std::int64_t skipped_in_a_row_ = 0;
  bool warned_of_no_gradient_ = false;
};

}  // namespace gradwire::train
