#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <gradwire/trainer.hpp>

#include "accord/failure_relay.hpp"
#include "tensor/context.hpp"
#include "train/step/arenas.hpp"
#include "train/step/model_buffers.hpp"
#include "train/step/ordered_tally.hpp"
#include "train/step/status.hpp"
#include "train/step/tree_sum.hpp"

namespace gradwire::train {

/// What GradientPass and the updater's sum do, with bits that do not depend on how the batch is shared out.
///
/// Each micro-batch starts from the step's buffers and from no gradient, so what comes of it is the same on
/// any rank. These results are added in an order that only their numbers decide. All ranks make the same
/// calls, and a step is `begin`, `run`, and then `add_up` unless some rank has failed.
class ReproduciblePass {
 public:
  ReproduciblePass(Communicator& world, FailureRelay& failures, Arenas& arenas, ModelBuffers& buffers,
                   const TrainerOptions& options);

  /// Learns where this rank's samples lie in the global batch. Throws on all ranks if one holds a failure,
  /// or if a share ends inside a micro-batch.
  void begin(std::int64_t samples, const std::vector<bool>& trainable);

  /// Runs this rank's micro-batches, of step number `step`. The relay is told of a failure.
  Status run(const LossFunction& loss, const Batch& batch, std::uint64_t step);

  /// Leaves the whole gradient in the arena, and makes the ranks' combined status exact. Returns what is not
  /// finite, if this rank knows of anything.
  std::string add_up(Status& all);

  /// The squared norm of the whole weighted gradient.
  [[nodiscard]] double squares() const { return squares_; }

  /// For `ModelBuffers::take_mean`.
  [[nodiscard]] std::span<const double> buffer_sums() const { return buffer_sums_; }

 private:
  void find_micro_batches(std::int64_t samples);
  [[nodiscard]] std::vector<Extent> trainable_extents() const;
  Tally run_micro_batch(const LossFunction& loss, const Batch& part, const SamplePosition& position);
  void backward(const Tensor& loss, double weight);

  Communicator& world_;
  FailureRelay& failures_;
  Arenas& arenas_;
  ModelBuffers& buffers_;
  const TrainerOptions& options_;
  TreeSum<float> gradients_;
  std::vector<double> buffer_sums_;
  /// Unset if the model has no buffers.
  std::optional<TreeSum<double>> buffer_terms_;

  // Of the current step.
  std::vector<bool> trainable_;
  /// The numbers of each rank's micro-batches.
  std::vector<Range> micro_batches_;
  std::vector<bool> used_;
  OrderedTally tallies_;
  std::optional<std::string> non_finite_buffer_;
  double squares_ = 0;
};

}  // namespace gradwire::train
