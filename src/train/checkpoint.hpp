#pragma once

// A checkpoint is one safetensors file with a checksum. docs/checkpoints.md gives the format.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include <gradwire/module.hpp>

#include "train/progress.hpp"

namespace gradwire::train {

/// What may not change in the course of a run.
struct RunIdentity {
  std::string optimizer;
  std::uint64_t seed = 0;
  std::string config;
};

/// The live tensors that a checkpoint is written from, or read into.
struct ModelState {
  std::span<const NamedTensor> weights;
  std::span<const NamedTensor> optimizer;
};

/// Where a checkpoint stands in its run.
struct Bookmark {
  Progress progress;
  /// The length of metrics.jsonl. Rows beyond it will be written again.
  std::uint64_t metrics_bytes = 0;
};

/// Replaces `file` atomically.
void write_checkpoint(const std::filesystem::path& file, const RunIdentity& identity, const ModelState& state,
                      const Bookmark& bookmark);

/// Fills `state`, or leaves it alone and throws: IoError if the file is damaged, and InvalidArgument if it
/// belongs to another run.
Bookmark read_checkpoint(const std::filesystem::path& file, const RunIdentity& identity,
                         const ModelState& state);

}  // namespace gradwire::train
