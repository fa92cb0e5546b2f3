#pragma once

// Which CSV files a path stands for, and in which set each is.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/storage.hpp"

namespace gradwire::csv {

/// Whether it ends in .csv or .tsv, in any case, before any ending of a packed file.
bool is_csv_name(std::string_view name);

/// A file itself, or all of a folder's CSV files in natural order, whatever sets their names mention.
GRADWIRE_API std::vector<std::string> files_at(const storage::Path& path);

struct FileSets {
  std::vector<std::string> train;
  /// Those of a folder whose names mention validation, or else testing.
  std::vector<std::string> test;
  /// The folders' other CSV files.
  std::vector<std::string> unused;
};

/// Files in the given order, and a folder's in natural order. Throws IoError if one comes twice.
FileSets find_file_sets(std::span<const storage::Path> paths);

}  // namespace gradwire::csv
