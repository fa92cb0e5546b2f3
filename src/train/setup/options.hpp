#pragma once

// What a Trainer makes of its options, and which it refuses.

#include <gradwire/trainer.hpp>

#include "accord/failure_relay.hpp"
#include "train/trainable.hpp"

namespace gradwire::train {

/// Fills in the device, and a reproducible run's micro-batch.
TrainerOptions with_defaults(TrainerOptions options, const Module& model);

/// Throws on all ranks if they differ, or if any of them cannot train in this way. The options have their
/// defaults. All ranks call it together.
void check_setup(Communicator& world, FailureRelay& failures, const Trainable& model,
                 const LossFunction& loss, const Optimizer& optimizer, const TrainerOptions& options);

/// Whether state is lost with a worker, so that every regrouping goes back to a checkpoint.
inline bool rolls_back(const TrainerOptions& options) {
  return options.elastic && options.strategy == Strategy::sharded;
}

}  // namespace gradwire::train
