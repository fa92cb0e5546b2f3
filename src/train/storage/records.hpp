#pragma once

// All the JSON that a run reads and writes. docs/checkpoints.md gives the formats.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/trainer.hpp>

#include "train/progress.hpp"

namespace gradwire::train {

/// Rows of metrics.jsonl, with their line ends.
std::string step_row(const StepResult& step);
std::string epoch_row(std::int64_t step, const EpochResult& epoch);
std::string test_row(std::int64_t step, const Evaluation& test);
std::string usage_rows(std::int64_t step, const Usage& usage);

/// A name as those rows have it, with U+FFFD for what is not UTF-8.
std::string as_in_json(const std::string& name);

/// Numbers survive the round trip exactly.
std::string to_json(const Progress& progress);

/// Throws InvalidArgument if `json` is anything else.
Progress progress_from_json(const std::string& json);

/// Between ranks, and not for files.
std::string to_json(const StepResult& step);
StepResult step_from_json(const std::string& json);

std::string to_json(const std::vector<std::string>& names);

/// Throws InvalidArgument unless `json` is a list of strings.
std::vector<std::string> names_from_json(const std::string& json);

/// The text of config.json. Throws InvalidArgument unless `config` is a JSON object.
std::string format_config(const std::string& config);

/// The first setting in which two valid configs differ: `/model was "cnn" and is now "mlp"`.
std::optional<std::string> config_difference(const std::string& before, const std::string& now);

}  // namespace gradwire::train
