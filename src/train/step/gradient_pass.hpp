#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/trainer.hpp>

#include "tensor/context.hpp"
#include "train/step/arenas.hpp"
#include "train/step/batch_exchange.hpp"
#include "train/step/buckets.hpp"
#include "train/step/tally.hpp"
#include "train/strategies/tables.hpp"
#include "train/strategies/updater.hpp"

namespace gradwire::train {

/// One rank's part of one step: runs the loss forward and backward, and sends each bucket once it is
/// finished.
///
/// Each micro-batch's gradient is scaled by its weight, so the sum over all ranks needs only to be divided by
/// the total weight, which the optimizer does in passing.
class GradientPass {
 public:
  /// `peers` is null unless batch norm is synchronised.
  GradientPass(Arenas& arenas, BucketQueue& buckets, Updater& updater, Tables& tables, BatchExchange* peers);
  ~GradientPass();
  GradientPass(const GradientPass&) = delete;
  GradientPass& operator=(const GradientPass&) = delete;

  /// `position` is that of the batch's first sample.
  void run(const LossFunction& loss, const Batch& batch, std::int64_t micro_batch,
           const SamplePosition& position);

  /// Stays with other ranks' batch norms to their end, and sends the buckets that `run` did not, as when it
  /// threw or had no samples.
  void send_rest();

  /// Fetches `tally`, `squares` and `non_finite` from the device, and throws what the ops' checks found
  /// there. This is where a step waits for a GPU.
  void read_results();

  [[nodiscard]] const Tally& tally() const { return tally_; }

  /// For each parameter and then each table, whether this rank has a gradient for it.
  [[nodiscard]] const std::vector<bool>& used() const { return used_; }

  /// The squared norm of this rank's weighted gradient.
  [[nodiscard]] double squares() const { return squares_; }

  /// The name of the last parameter or table whose gradient turned out not to be finite.
  [[nodiscard]] const std::optional<std::string>& non_finite() const { return non_finite_; }

 private:
  void backward(const Tensor& loss, double weight, bool last);
  void backward_with_peers(const Tensor& loss, double weight, bool last);
  void release(std::size_t parameter);
  void send(const Bucket& bucket);
  void note_squares(const std::string& name, double squares);

  Arenas& arenas_;
  BucketQueue& buckets_;
  Updater& updater_;
  Tables& tables_;
  BatchExchange* peers_;
  /// Sending the last bucket may wait for ranks that still wait for this one among the `peers_`.
  std::optional<Bucket> held_back_;
  /// The parameters, and then the tables' stand-ins.
  std::vector<Tensor> targets_;
  OpenTally open_tally_;
  Tally tally_;
  std::vector<bool> used_;
  double squares_ = 0;
  std::optional<std::string> non_finite_;
};

}  // namespace gradwire::train
