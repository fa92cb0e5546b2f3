#include "data/kind.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "data/arrays/folder.hpp"
#include "data/csv/file_sets.hpp"
#include "data/file_tree.hpp"

namespace gradwire {
namespace {

/// It is pictures if at least one file in `most_files_a_picture` is one, and CSV files likewise.
DataKind kind_of(const std::filesystem::path& path, int most_files_a_picture, int most_files_a_csv) {
  require_existing(path);
  const bool is_folder = storage::is_folder(path);
  if (is_folder && has_data_files(path)) return DataKind::arrays;
  const std::vector<std::string> files = is_folder ? files_below(path) : std::vector{path.string()};
  if (files.empty()) fail<IoError>("{} has no files, apart from any hidden ones", path.string());

  const auto count = [&](FileKind kind) { return std::ranges::count(files, kind, kind_of_file); };
  if ((count(FileKind::picture) + count(FileKind::foreign_picture)) * most_files_a_picture >=
      std::ssize(files))
    return DataKind::pictures;
  if (count(FileKind::tokens) > 0) return DataKind::tokens;
  const auto csv_files = std::ranges::count_if(files, csv::is_csv_name);
  return csv_files * most_files_a_csv >= std::ssize(files) ? DataKind::csv : DataKind::text;
}

}  // namespace

// Pictures and CSV files often come with a file or two of notes each, and a corpus with a few illustrations.
DataKind kind_of_data(const std::filesystem::path& path) { return kind_of(path, 4, 4); }

DataKind kind_preferring_text(const std::filesystem::path& path) { return kind_of(path, 1, 0); }

}  // namespace gradwire
