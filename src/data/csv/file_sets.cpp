#include "data/csv/file_sets.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "data/csv/numbers.hpp"
#include "data/file_tree.hpp"
#include "data/unicode.hpp"

namespace gradwire::csv {
namespace {

/// As Hadoop names its output.
bool is_bare_part(std::string_view path) {
  const std::string_view name = unpacked_name(path.substr(path.rfind('/') + 1));
  return name.starts_with("part-") && name.find('.') == std::string_view::npos;
}

/// Sorts "part-2" before "part-10".
std::string natural_key(std::string_view name) {
  constexpr std::size_t digits = 20;
  std::string key;
  while (!name.empty()) {
    const std::size_t run = std::ranges::find_if_not(name, is_digit) - name.begin();
    if (run > 0) key.append(digits - std::min(run, digits), '0');
    key += name.substr(0, std::max<std::size_t>(run, 1));
    name.remove_prefix(std::max<std::size_t>(run, 1));
  }
  return key;
}

std::vector<std::string> names_in(const storage::Path& folder) {
  std::set<std::pair<std::string, std::string>> sorted;
  for (const std::string& name : files_below(folder)) {
    // Spark leaves an empty file for an empty partition.
    if ((is_csv_name(name) || is_bare_part(name)) && storage::open_file(folder / name)->size() > 0)
      sorted.emplace(natural_key(name), name);
  }
  if (sorted.empty()) fail<IoError>("{} has no .csv or .tsv file with anything in it", folder.string());
  std::vector<std::string> names;
  names.reserve(sorted.size());
  for (const auto& [key, name] : sorted) names.push_back(name);
  return names;
}

void add_folder(const storage::Path& folder, FileSets& files) {
  const std::vector<std::string> names = names_in(folder);
  std::map<SetName, std::vector<std::string>> sets;
  std::set<std::string_view> taken;
  for (const std::string& name : names) {
    const bool is_packed_copy = !taken.insert(unpacked_name(name)).second;
    (is_packed_copy ? files.unused : sets[set_mentioned(name)]).push_back((folder / name).string());
  }
  const auto move_first_of = [&](std::initializer_list<SetName> names, std::vector<std::string>& to) {
    const auto found = std::ranges::find_if(names, [&](SetName name) { return sets.contains(name); });
    if (found != names.end()) std::ranges::move(sets.extract(*found).mapped(), std::back_inserter(to));
  };
  move_first_of({SetName::train, SetName::none, SetName::validation, SetName::test}, files.train);
  move_first_of({SetName::validation, SetName::test}, files.test);
  for (auto& [name, rest] : sets) std::ranges::move(rest, std::back_inserter(files.unused));
}

}  // namespace

bool is_csv_name(std::string_view name) {
  const std::string lower = in_lower_case(unpacked_name(name));
  return lower.ends_with(".csv") || lower.ends_with(".tsv");
}

std::vector<std::string> files_at(const storage::Path& path) {
  require_existing(path);
  if (!storage::is_folder(path)) return {path.string()};
  std::vector<std::string> files = names_in(path);
  for (std::string& name : files) name = (path / name).string();
  return files;
}

FileSets find_file_sets(std::span<const storage::Path> paths) {
  FileSets files;
  for (const storage::Path& path : paths) {
    if (storage::is_folder(path)) {
      add_folder(path, files);
    } else {
      files.train.push_back(path.string());
    }
  }
  std::set<std::string> identities;
  for (const std::string& file : files.train) {
    const std::optional<std::string> identity = storage::identity_of(file);
    if (identity && !identities.insert(*identity).second) fail<IoError>("{} is given twice", file);
  }
  return files;
}

}  // namespace gradwire::csv
