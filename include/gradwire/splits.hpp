#pragma once

// What the readers of files have in common.

#include <cstdint>
#include <filesystem>
#include <memory>

#include <gradwire/data.hpp>
#include <gradwire/export.hpp>

namespace gradwire {

/// How stored values become "x": (value * scale - mean) / deviation.
struct Preprocessing {
  double scale = 1;
  double mean = 0;
  double deviation = 1;
};

/// Samples to learn from and to evaluate on. Batches have float32 inputs "x" and targets "y": int64 labels
/// [samples] if they are stored as integers, and float32 otherwise.
struct DataSplits {
  /// The samples to learn from.
  std::shared_ptr<const Dataset> train;
  /// Null if there are none.
  std::shared_ptr<const Dataset> test;
  /// The shape of one sample's "x".
  Shape input;
  /// One more than the largest training label, or zero if "y" is not integer.
  std::int64_t classes = 0;
  /// What was done to the stored inputs, and must be done to any that the model sees later.
  Preprocessing preprocessing;
};

/// A stream to learn from, and one to evaluate on.
struct StreamSplits {
  std::shared_ptr<const DataStream> train;
  /// Null if there is none.
  std::shared_ptr<const DataStream> test;
};

/// Which reader a path is for.
enum class DataKind : std::uint8_t {
  /// IDX or .npy inputs and targets, for `open_dataset`.
  arrays,
  /// For `open_pictures`.
  pictures,
  /// Files to be read as bytes, for `open_text`. A click log is text too.
  text,
  /// .npy or .bin files of tokens, for `open_text`.
  tokens,
  /// .csv or .tsv files, gzipped or not, for `open_csv`.
  csv,
};

/// Judges by the names of files, and reads none. Throws IoError if the path is missing or holds no file.
GRADWIRE_API DataKind kind_of_data(const std::filesystem::path& path);

/// What to evaluate on, in place of any such set beside the training data. Set `path` or `fraction`.
struct Validation {
  /// Data of the same kind.
  std::filesystem::path path;
  /// The share of the training data to hold out, below 1.
  double fraction = 0;
  /// Decides which samples those are. It must be the same on all ranks, and when a run resumes.
  std::uint64_t seed = 0;
};

/// Holds out a random `fraction` of the samples, at least one, as `test`, and leaves the others as `train`.
/// The other fields stay empty.
GRADWIRE_API DataSplits split_dataset(const std::shared_ptr<const Dataset>& samples, double fraction,
                                      std::uint64_t seed = 0);

}  // namespace gradwire
