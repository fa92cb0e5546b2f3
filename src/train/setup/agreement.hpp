#pragma once

// What must be the same on all ranks.

#include <span>

#include <gradwire/trainer.hpp>

#include "accord/texts.hpp"

namespace gradwire::train {

/// Each parameter's name and shape, and whether it is frozen.
Facts facts_of(std::span<const NamedTensor> parameters);

/// The same, frozen or not.
Facts shapes_of(std::span<const NamedTensor> parameters);

/// Each buffer's name, dtype and shape.
Facts facts_of_buffers(std::span<const NamedTensor> buffers);

/// The settings that decide the updates, or the order of collectives.
Facts facts_of(const Optimizer& optimizer, const TrainerOptions& options);

}  // namespace gradwire::train
