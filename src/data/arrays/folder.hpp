#pragma once

#include <filesystem>
#include <optional>

#include <gradwire/tensor.hpp>

namespace gradwire {

struct SplitFiles {
  std::filesystem::path inputs;
  std::filesystem::path targets;
};

/// The files of a data folder, and the reader of their format.
struct DataFolder {
  Tensor (*load)(const std::filesystem::path& file);
  SplitFiles train;
  std::optional<SplitFiles> test;
};

/// Recognises the files by their names. Throws, with the names that it looked for, if some are missing.
DataFolder find_data_files(const std::filesystem::path& folder);

/// The same for a folder to evaluate on. Its `train` is the test files, if there are any.
DataFolder find_validation_files(const std::filesystem::path& folder);

/// Whether any of those names is there.
bool has_data_files(const std::filesystem::path& folder);

}  // namespace gradwire
