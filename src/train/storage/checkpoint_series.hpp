#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "train/storage/checkpoint.hpp"
#include "train/storage/writer_folder.hpp"

namespace gradwire::train {

inline constexpr const char* checkpoint_name = "checkpoint.safetensors";

/// The names of a run's checkpoints, newest first.
std::vector<std::string> checkpoints_in(const std::filesystem::path& run);

/// The newest few checkpoints of a run. The newest always has `checkpoint_name`, and gets one with its step
/// just before it is replaced.
class CheckpointSeries {
 public:
  CheckpointSeries(const WriterFolder& writer, const RunIdentity& identity, int kept)
      : writer_(writer), identity_(identity), kept_(kept) {}

  /// Fills `state` from the newest that is sound, with a warning for each that it passes over. Throws if
  /// there are only damaged ones, or if it comes to one that is not this run's. Changes no file.
  std::optional<Bookmark> read_newest(const ModelState& state);

  /// Writes the newest, and only then removes those that are too old or were passed over.
  void add(const ModelState& state, const Bookmark& bookmark);

  /// Leaves all alone while a checkpoint cannot tell which it needs.
  void remove_unused_tables() const;

 private:
  void keep_predecessor_of(std::int64_t step) const;
  void prune(std::int64_t step) const;

  const WriterFolder& writer_;
  const RunIdentity& identity_;
  int kept_;
  std::set<std::string> damaged_;
};

}  // namespace gradwire::train
