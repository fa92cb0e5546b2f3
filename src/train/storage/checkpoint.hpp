#pragma once

// A checkpoint is one safetensors file with a checksum. docs/checkpoints.md gives the format.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <gradwire/error.hpp>
#include <gradwire/module.hpp>

#include "train/progress.hpp"
#include "train/storage/table_folders.hpp"

namespace gradwire::train {

/// What may not change in the course of a run.
struct RunIdentity {
  std::string optimizer;
  std::uint64_t seed = 0;
  std::string config;
  /// See `reproducible_settings`.
  std::string reproducible;
};

/// The live tensors and tables that a checkpoint is written from, or read into.
struct ModelState {
  std::span<const NamedTensor> weights;
  std::span<const NamedTensor> buffers;
  std::span<const NamedTensor> optimizer;
  std::span<const NamedTable> tables;
  /// See strategies/residuals.hpp. A run resumes with any or none, so reading makes the tensors.
  std::vector<NamedTensor>& residuals;
};

/// Where a checkpoint stands in its run.
struct Bookmark {
  Progress progress;
  /// The length of metrics.jsonl. Rows beyond it will be written again.
  std::uint64_t metrics_bytes = 0;
  /// The folder beside the checkpoint that has its tables, if there are any.
  std::string table_folder;
};

/// Replaces `file` atomically. The tables are in the bookmark's folder already.
void write_checkpoint(const std::filesystem::path& file, const RunIdentity& identity, const ModelState& state,
                      const Bookmark& bookmark);

/// A checkpoint or its tables cannot be read back as they were written.
class DamagedCheckpoint : public IoError {
 public:
  using IoError::IoError;
};

/// Fills `state`, or leaves its tensors alone and throws: DamagedCheckpoint, another IoError if the file is
/// sound but of another format, and InvalidArgument if it belongs to another run.
Bookmark read_checkpoint(const std::filesystem::path& file, const RunIdentity& identity,
                         const ModelState& state);

/// The same without the optimizer's state, to evaluate. Returns the step. Without a `config`, any will do.
std::int64_t read_model(const std::filesystem::path& file, const std::optional<std::string>& config,
                        std::span<const NamedTensor> weights, std::span<const NamedTensor> buffers,
                        std::span<const NamedTable> tables);

/// What the header alone says, which no checksum has confirmed. Nothing if it cannot be read.
std::optional<Bookmark> peek_checkpoint(const std::filesystem::path& file);

/// Throws if the file is sound, and of another format or identity.
void require_same_run(const std::filesystem::path& file, const RunIdentity& identity);

}  // namespace gradwire::train
