#pragma once

// What must be the same on all ranks. They call these together, and all get the same Mismatch.

#include <cstdint>

#include <gradwire/trainer.hpp>

#include "train/trainable.hpp"

namespace gradwire::train {

/// After a regrouping, ranks may differ in what they have frozen and in whose rows they have, since they are
/// about to take both from one of them.
enum class Occasion : std::uint8_t { start, regrouping };

/// The model, and the settings that decide the updates or the order of collectives.
void require_same_setup(Communicator& world, const Trainable& model, const Optimizer& optimizer,
                        const TrainerOptions& options, Occasion occasion);

void require_same_frozen_set(Communicator& world, const Trainable& model);

}  // namespace gradwire::train
