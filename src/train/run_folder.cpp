#include "train/run_folder.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/storage.hpp"

namespace gradwire::train {
namespace {

constexpr const char* checkpoint_name = "checkpoint.safetensors";
constexpr const char* weights_name = "model.safetensors";
constexpr const char* config_name = "config.json";
constexpr const char* metrics_name = "metrics.jsonl";

std::filesystem::path made(const std::filesystem::path& folder) {
  storage::make_folder(folder);
  return folder;
}

}  // namespace

RunFolder::RunFolder(const std::filesystem::path& folder, RunIdentity identity)
    : folder_(folder), identity_(std::move(identity)), lock_(made(folder)), metrics_(folder / metrics_name) {}

std::optional<Progress> RunFolder::open(bool resume, const ModelState& state) {
  const bool has_tables = !state.tables.empty();
  std::optional<Progress> progress;
  std::string table_folder;
  if (resume && storage::exists(folder_ / checkpoint_name)) {
    const Bookmark bookmark = read_checkpoint(folder_ / checkpoint_name, identity_, state);
    metrics_.continue_from(bookmark.metrics_bytes);
    progress = bookmark.progress;
    table_folder = bookmark.table_folder;
  } else {
    require_no_run(resume, has_tables);
  }
  if (has_tables) {
    const std::filesystem::path link = folder_ / table_link;
    if (storage::exists(link) && storage::read_link(link).empty())
      fail("{} is in the way of the link to the run's tables. Remove it: resuming does not read it",
           link.string());
    remove_old_tables(folder_, table_folder);
  }
  storage::remove_temporaries(folder_);
  storage::append_file(folder_ / metrics_name, "");  // a folder that cannot be written to shows now
  return progress;
}

void RunFolder::require_no_run(bool resume, bool has_tables) const {
  const auto refuse = [&](std::string_view file) {
    fail("{} holds another run's {}{}", folder_.string(), file,
         resume ? ", but no checkpoint to resume from. Choose another folder"
                : ". Resume that run, or choose another folder");
  };
  for (const char* file : {checkpoint_name, weights_name, config_name}) {
    if (storage::exists(folder_ / file)) refuse(file);
  }
  // Rows and unfinished tables are what a run leaves that ended before its first checkpoint. Resuming it
  // starts over.
  for (const std::string& name : storage::list_folder(folder_)) {
    if (has_tables && (name == table_link || (!resume && is_table_folder(name)))) refuse(name);
  }
  const std::filesystem::path metrics = folder_ / metrics_name;
  if (!resume && storage::exists(metrics) && storage::open_file(metrics)->size() > 0) refuse(metrics_name);
}

void RunFolder::save(const Module& model, const ModelState& state, const Progress& progress) {
  Bookmark bookmark{progress, metrics_.flush()};
  if (!state.tables.empty()) bookmark.table_folder = save_tables(state.tables, folder_, progress.steps);
  // The checkpoint comes before the files that a resumed run can write again.
  write_checkpoint(folder_ / checkpoint_name, identity_, state, bookmark);
  storage::write_file(folder_ / config_name, identity_.config);
  save_weights(model, folder_ / weights_name);
  if (state.tables.empty()) return;
  storage::write_link(folder_ / table_link, bookmark.table_folder);
  remove_old_tables(folder_, bookmark.table_folder);
}

}  // namespace gradwire::train
