#pragma once

#include <optional>

#include <gradwire/trainer.hpp>

#include "data/source.hpp"
#include "train/run.hpp"

namespace gradwire::train {

/// Trains from where `run` stands to where `options` end. Throws on all ranks if there is no `train`.
FitResult fit(Run& run, std::optional<Source> train, std::optional<Source> test, const FitOptions& options);

}  // namespace gradwire::train
