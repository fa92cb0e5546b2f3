#include "train/storage/table_folders.hpp"

#include <algorithm>

#include "base/storage.hpp"
#include "ps/sparse/files.hpp"

namespace gradwire::train {
namespace {

constexpr std::string_view prefix = "tables-";

/// A module's name may hold what a folder's may not.
std::string folder_name(const std::string& table) {
  std::string name;
  for (const char letter : table) {
    if (letter == '/' || letter == '%' || letter == '\0') {
      name += fmt::format("%{:02X}", static_cast<int>(letter));
    } else {
      name += letter;
    }
  }
  return name;
}

}  // namespace

bool is_table_folder(std::string_view name) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  while (name.ends_with('+')) name.remove_suffix(1);
  return !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string save_tables(std::span<const NamedTable> tables, const WriterFolder& writer, std::int64_t step) {
  std::string name = fmt::format("{}{}", prefix, step);
  while (storage::exists(writer.run() / name)) name += '+';  // a checkpoint may be of this very step
  writer.write(name, [&](const std::filesystem::path& draft) {
    for (const NamedTable& table : tables) ps::save_table(*table.remote, draft / folder_name(table.name));
  });
  return name;
}

void load_tables(std::span<const NamedTable> tables, const std::filesystem::path& folder) {
  for (const NamedTable& table : tables) ps::load_table(*table.remote, folder / folder_name(table.name));
}

bool is_link_turned_copy(const std::filesystem::path& run) {
  const std::filesystem::path copy = run / table_link;
  if (!storage::read_link(copy).empty() || !storage::is_folder(copy)) return false;
  const std::vector<std::string> tables = storage::list_folder(copy);
  const auto is_original = [&](const std::string& name) {
    return is_table_folder(name) && std::ranges::all_of(tables, [&](const std::string& table) {
             return ps::is_copy_of_table(copy / table, run / name / table);
           });
  };
  return !tables.empty() && std::ranges::any_of(storage::list_folder(run), is_original);
}

void remove_old_tables(const WriterFolder& writer, const std::set<std::string>& of_checkpoints) {
  const std::filesystem::path& run = writer.run();
  const std::filesystem::path linked = storage::read_link(run / table_link);
  for (const std::string& name : storage::list_folder(run)) {
    const std::filesystem::path folder = run / name;
    if (!is_table_folder(name) || of_checkpoints.contains(name) || name == linked ||
        !storage::is_folder(folder))
      continue;
    const auto is_ours = [&](const std::string& table) { return ps::holds_only_table_files(folder / table); };
    if (std::ranges::all_of(storage::list_folder(folder), is_ours)) writer.remove(name);
  }
}

}  // namespace gradwire::train
