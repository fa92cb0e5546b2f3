#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <gradwire/communicator.hpp>
#include <gradwire/data.hpp>
#include <gradwire/export.hpp>
#include <gradwire/module.hpp>
#include <gradwire/optimizer.hpp>

namespace gradwire {

/// What a loss function returns. A bare tensor converts to it.
struct Loss {
  Loss(Tensor mean) : mean(std::move(mean)) {}

  /// One element: the mean of the batch's terms.
  Tensor mean;
  /// How many terms that is, such as unmasked tokens. The default is the number of samples.
  std::optional<double> weight;
  /// Other one-element means to report, such as "accuracy". They are averaged with the same weight.
  std::map<std::string, Tensor> metrics;
};

using LossFunction = std::function<Loss(const Batch& batch)>;

/// The learning rate over time, as a share of the optimizer's.
struct Schedule {
  enum class Decay : std::uint8_t { none, cosine };

  /// The rate rises in a straight line over this many steps.
  std::int64_t warmup_steps = 0;
  Decay decay = Decay::none;
  /// Where the decay reaches zero. `fit` fills in its own last step.
  std::optional<std::int64_t> total_steps;
};

struct TrainerOptions {
  /// The folder for weights, metrics and checkpoints. With none, nothing is written.
  std::filesystem::path out;
  /// Goes on from the last checkpoint in `out`, if there is one. Without this, a run in `out` is an error.
  bool resume = false;
  Schedule schedule;
  /// Scales the averaged gradient down to this norm if it is longer. Zero turns clipping off.
  double clip_norm = 0;
  /// Runs at most this many samples at once on a rank, and adds up their gradients. Zero means no limit.
  std::int64_t micro_batch = 0;
  /// Decides the order of the data and dropout.
  std::uint64_t seed = 0;
  /// Threads for this rank's ops. Zero shares the host's cores fairly among its ranks.
  int threads = 0;
};

/// Means over all ranks' samples. The same on every rank.
struct Evaluation {
  std::int64_t samples = 0;
  double loss = 0;
  std::map<std::string, double> metrics;
};

/// One step over all ranks. The same on every rank.
struct StepResult {
  /// Steps so far, this one included.
  std::int64_t step = 0;
  /// Zero when every rank's batch was empty, in which case nothing happened.
  std::int64_t samples = 0;
  double loss = 0;
  std::map<std::string, double> metrics;
  double lr = 0;
  /// A gradient was not finite, so the weights were left alone.
  bool skipped = false;
};

struct EpochResult {
  /// Epochs so far, this one included.
  std::int64_t epoch = 0;
  Evaluation train;
  std::optional<Evaluation> test;
};

struct FitOptions {
  std::int64_t epochs = 1;
  /// Samples in a step, over all ranks.
  std::int64_t batch = 128;
  /// Ends at this step instead, however many epochs that takes.
  std::optional<std::int64_t> steps;
  /// Called on every rank.
  std::function<void(const StepResult&)> on_step;
  std::function<void(const EpochResult&)> on_epoch;
};

struct FitResult {
  std::int64_t steps = 0;
  double loss = 0;
  std::optional<Evaluation> test;
  double samples_per_s = 0;
  /// `request_stop` ended it early.
  bool stopped = false;
};

/// Trains one model on all ranks of a communicator. All ranks make the same calls in the same order.
class GRADWIRE_API Trainer {
 public:
  /// Gives every rank the weights of rank 0. The model must outlive the Trainer.
  Trainer(Communicator& world, Module& model, LossFunction loss, const Optimizer& optimizer,
          const TrainerOptions& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// Trains on shuffled batches, and evaluates on the test set, if there is one, after each epoch.
  FitResult fit(const DataSplits& data, const FitOptions& options = {});
  FitResult fit(const Dataset& train, const FitOptions& options = {});

  /// One update from this rank's share of a batch, which may be empty.
  StepResult step(const Batch& batch);

  /// The loss and metrics over a dataset, of which each sample counts once.
  Evaluation evaluate(const Dataset& data);

  /// Writes the weights and a checkpoint to `out`.
  void save();

  /// Makes `fit` save and return on all ranks after the same step. Safe from any thread or signal handler.
  void request_stop() noexcept;

  /// Steps so far, those before a resume included.
  [[nodiscard]] std::int64_t steps() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwire
