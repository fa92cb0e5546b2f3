#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <gradwire/trainer.hpp>

#include "ps/embedding_bag_access.hpp"
#include "train/progress.hpp"

namespace gradwire::train {

/// What a `micro_batch` of zero means in a reproducible run. Another would change such runs' results.
inline constexpr std::int64_t reproducible_micro_batch = 32;

/// Throws, with the reason, if a run is to be reproducible and cannot be. The options name a device.
void require_reproducible(const TrainerOptions& options, std::span<const ps::NamedBag> bags);

/// Throws if a reproducible run has taken steps of `fit` with another batch.
void require_same_batch(const Progress& progress, std::int64_t batch);

/// The same for a rate that was to reach zero at another step.
void require_same_decay(const Progress& progress, std::int64_t end);

/// What a reproducible run must be resumed with, a phrase a line. Empty for any other run.
std::string reproducible_settings(const Optimizer& optimizer, const TrainerOptions& options);

/// The first difference between two of those.
std::optional<std::string> reproducible_difference(const std::string& stored, const std::string& live);

}  // namespace gradwire::train
