#pragma once

#include <filesystem>
#include <optional>

#include "train/checkpoint.hpp"
#include "train/folder_lock.hpp"
#include "train/metrics_log.hpp"

namespace gradwire::train {

/// The files of a run. Rank 0 alone has one, so the ranks need no shared file system.
class RunFolder {
 public:
  /// Makes the folder if need be, and locks it.
  RunFolder(const std::filesystem::path& folder, RunIdentity identity);

  /// Starts a run, or with `resume` goes on from a checkpoint by filling `state` and returning its progress.
  /// Throws, and changes no file, if the folder holds anything that this would overwrite.
  std::optional<Progress> open(bool resume, const ModelState& state);

  void save(const Module& model, const ModelState& state, const Progress& progress);

  [[nodiscard]] MetricsLog& metrics() { return metrics_; }

 private:
  void require_no_run(bool resume, bool has_tables) const;

  std::filesystem::path folder_;
  RunIdentity identity_;
  FolderLock lock_;
  MetricsLog metrics_;
};

}  // namespace gradwire::train
