#pragma once

// What must be the same on all ranks, and the check that it is.

#include <cstdint>
#include <span>
#include <string_view>

#include <gradwire/trainer.hpp>

#include "train/failure_relay.hpp"
#include "train/texts.hpp"

namespace gradwire::train {

/// Phrases that read well after "rank 2 has", such as "seed 7".
using Facts = Texts;

/// Throws the same Mismatch on all ranks, naming the first fact in which one of them differs from rank 0.
void require_agreement(Communicator& world, std::string_view call, const Facts& facts);

/// Each parameter's name and shape, and whether it is frozen.
Facts facts_of(std::span<const NamedTensor> parameters);

/// The settings that decide the updates, or the order of collectives.
Facts facts_of(const Optimizer& optimizer, const TrainerOptions& options);

}  // namespace gradwire::train
