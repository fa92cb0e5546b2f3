#include "data/clicks/files.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/log.hpp"
#include "data/file_tree.hpp"
#include "data/unicode.hpp"

namespace gradwire::clicks {
namespace {

// Parts are named in too many ways for a list of the endings that data has. And a stray file that is read
// gives an error, where a part that is passed over would give none.
constexpr std::array stray_endings{"~",       ".bak", ".crc",  ".ipynb", ".json", ".md",
                                   ".md5",    ".npy", ".orig", ".py",    ".sh",   ".sha1",
                                   ".sha256", ".swp", ".tmp",  ".yaml",  ".yml"};

}  // namespace

std::vector<storage::Path> files_of_split(const storage::Path& folder, std::string_view split) {
  std::vector<storage::Path> files;
  for (const auto& [name, is_folder] : storage::list_entries(folder)) {
    const std::string lower = in_lower_case(name);
    const auto has_ending = [&](const char* ending) { return lower.ends_with(ending); };
    if (!lower.starts_with(split) || std::ranges::any_of(stray_endings, has_ending) || is_folder) continue;
    if (const storage::Path unpacked = folder / unpacked_name(name);
        std::ranges::count(files, unpacked) > 0) {
      log(LogLevel::warning, "reading {} and ignoring {}, as its packed copy", unpacked.string(), name);
      continue;
    }
    files.push_back(folder / name);
  }
  return files;
}

}  // namespace gradwire::clicks
