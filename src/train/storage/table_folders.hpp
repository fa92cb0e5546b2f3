#pragma once

// A run's sparse tables, which are too large to be replaced in one step. Each save writes a new folder,
// "tables-STEP", which counts once the checkpoint names it. The link "tables" leads to the latest.

#include <cstdint>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "train/storage/writer_folder.hpp"

namespace gradwire::ps {
class SparseRemote;
}  // namespace gradwire::ps

namespace gradwire::train {

inline constexpr const char* table_link = "tables";

struct NamedTable {
  std::string name;
  ps::SparseRemote* remote;
};

/// Whether `save_tables` could have chosen this name.
bool is_table_folder(std::string_view name);

/// Writes a new folder in the run's, and returns its name. After a failure it is gone again.
std::string save_tables(std::span<const NamedTable> tables, const WriterFolder& writer, std::int64_t step);

void load_tables(std::span<const NamedTable> tables, const std::filesystem::path& folder);

/// Whether a program that follows links, such as `hdfs dfs -put`, has left a copy of a table folder in the
/// link's place.
bool is_link_turned_copy(const std::filesystem::path& run);

/// Removes the run's table folders, but for the checkpoints' and the one that the link leads to. One with a
/// file that no save would write is somebody else's.
void remove_old_tables(const WriterFolder& writer, const std::set<std::string>& of_checkpoints);

}  // namespace gradwire::train
