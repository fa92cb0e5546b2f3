#include <algorithm>

#include <gradwire/splits.hpp>

#include "base/fail.hpp"
#include "data/file_tree.hpp"
#include "data/folder.hpp"

namespace gradwire {

DataKind kind_of_data(const std::filesystem::path& path) {
  if (!storage::exists(path)) fail<IoError>("cannot read {}: there is no such file or folder", path.string());
  const bool is_folder = storage::is_folder(path);
  if (is_folder && has_data_files(path)) return DataKind::arrays;
  const std::vector<std::string> files = is_folder ? files_below(path) : std::vector{path.string()};
  if (files.empty()) fail<IoError>("{} has no files, apart from any hidden ones", path.string());

  const auto count = [&](FileKind kind) { return std::ranges::count(files, kind, kind_of_file); };
  // Pictures often come with a file or two of notes each, and a corpus with a few illustrations.
  constexpr int most_files_a_picture = 4;
  if ((count(FileKind::picture) + count(FileKind::foreign_picture)) * most_files_a_picture >=
      std::ssize(files))
    return DataKind::pictures;
  return count(FileKind::tokens) > 0 ? DataKind::tokens : DataKind::text;
}

}  // namespace gradwire
