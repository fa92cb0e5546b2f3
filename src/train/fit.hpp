#pragma once

#include <gradwire/trainer.hpp>

#include "train/run.hpp"

namespace gradwire::train {

/// Trains from where `run` stands to where `options` end. `test` may be null.
FitResult fit(Run& run, const Dataset* train, const Dataset* test, const FitOptions& options);

}  // namespace gradwire::train
