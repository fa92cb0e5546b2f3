#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <gradwire/communicator.hpp>
#include <gradwire/data.hpp>
#include <gradwire/error.hpp>
#include <gradwire/export.hpp>
#include <gradwire/loss.hpp>
#include <gradwire/module.hpp>
#include <gradwire/optimizer.hpp>
#include <gradwire/results.hpp>
#include <gradwire/splits.hpp>
#include <gradwire/trainer_options.hpp>

namespace gradwire {

/// A rank's device.
struct DeviceChoice {
  Device device;
  /// Why "auto" gave the CPU. Empty otherwise.
  std::string why_cpu;
};

/// Finds this rank's device for "auto", "cpu", "cuda" or "cuda:N". Ranks that see the same GPUs take them in
/// turn. Unless all ranks have one, "auto" gives all the CPU and "cuda" throws. All ranks call it together.
GRADWIRE_API DeviceChoice choose_device(Communicator& world, std::string_view wanted = "auto");

/// Where `fit` ends. Epochs and steps count from the start of the run, across resumes and calls of `fit`.
struct FitOptions {
  std::int64_t epochs = 1;
  /// Samples in a step, over all ranks.
  std::int64_t batch = 128;
  /// Ends at this step instead, however many epochs that takes.
  std::optional<std::int64_t> steps;
  /// Called on every rank. They may call `request_stop` on any rank, and `evaluate` and `save` on all.
  std::function<void(const StepResult&)> on_step;
  std::function<void(const EpochResult&)> on_epoch;
};

/// How `evaluate` reads its dataset.
struct EvaluateOptions {
  /// Samples at a time, over all ranks.
  std::int64_t batch = 128;
};

/// Trains one model on all ranks of a communicator. All ranks make the same calls in the same order.
///
/// An exception in a loss, dataset, callback or write on one rank ends the call on all of them, with a
/// message that names the rank and the cause. The others throw PeerError. The weights are those of the last
/// whole step, and the Trainer and the communicator remain usable. With staleness the other ranks learn of it
/// some steps later, and their updates until then stay.
class GRADWIRE_API Trainer {
 public:
  /// Gives every rank the weights and buffers of rank 0, or of its checkpoint. Throws Mismatch if the ranks'
  /// models or options differ. The model must outlive the Trainer, and keeps its weights afterwards.
  Trainer(Communicator& world, Module& model, const LossFunction& loss, const Optimizer& optimizer,
          const TrainerOptions& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// Trains on shuffled batches, and evaluates on the test set, if there is one, after each epoch.
  FitResult fit(const DataSplits& data, const FitOptions& options = {});
  FitResult fit(const Dataset& train, const FitOptions& options = {});

  /// The same on streams. An epoch is one pass, shuffled chunk by chunk.
  FitResult fit(const StreamSplits& data, const FitOptions& options = {});
  FitResult fit(const DataStream& train, const FitOptions& options = {});

  /// One update from this rank's share of a batch, which may be empty. A rank that has run out of data
  /// passes empty batches until the result has no samples.
  StepResult step(const Batch& batch);

  /// With staleness, waits for all ranks' steps and gives them the same weights. It also writes an unfinished
  /// trace. A loop of your own ends with it, on all ranks. `fit`, `evaluate`, `save` and a step without
  /// samples do it themselves.
  void synchronize();

  /// The loss and metrics over a dataset, of which each sample counts once.
  Evaluation evaluate(const Dataset& data, const EvaluateOptions& options = {});
  Evaluation evaluate(const DataStream& data, const EvaluateOptions& options = {});

  /// Where the time of a loop of your own has gone, since the last `usage` or `fit`. The time between its
  /// steps counts as data. All ranks call it together.
  Usage usage();

  /// Writes the weights and a checkpoint to `out`.
  void save();

  /// Makes `fit` save and return on all ranks after the next step, or at once from `on_epoch`. One rank's
  /// call is enough. Safe from any thread or signal handler.
  void request_stop() noexcept;

  /// Steps so far, those before a resume included.
  [[nodiscard]] std::int64_t steps() const;

  /// The number of threads that this rank's ops use.
  [[nodiscard]] int threads() const;

  /// Where this rank trains.
  [[nodiscard]] Device device() const;

  /// What carries its gradients; see `Communicator::transport`.
  [[nodiscard]] std::string transport() const;

  /// What this rank has sent and received for this Trainer, to and from servers too.
  [[nodiscard]] TrafficStats traffic() const;

  /// The bytes of gradients that all ranks together have sent to servers for this Trainer. With staleness,
  /// the steps since the ranks last met may be missing.
  [[nodiscard]] std::uint64_t pushed_bytes() const;

 private:
  friend struct TrainerAccess;
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwire
