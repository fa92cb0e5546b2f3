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

const std::filesystem::path& made(const std::filesystem::path& folder) {
  storage::make_folder(folder);
  return folder;
}

}  // namespace

RunFolder::RunFolder(const std::filesystem::path& folder, RunIdentity identity)
    : folder_(folder), identity_(std::move(identity)), lock_(made(folder)), metrics_(folder / metrics_name) {}

std::optional<Progress> RunFolder::open(bool resume, const ModelState& state) {
  std::optional<Progress> progress;
  if (resume && storage::exists(folder_ / checkpoint_name)) {
    const Bookmark bookmark = read_checkpoint(folder_ / checkpoint_name, identity_, state);
    metrics_.continue_from(bookmark.metrics_bytes);
    progress = bookmark.progress;
  } else {
    require_no_run(resume);
  }
  storage::remove_temporaries(folder_);
  storage::append_file(folder_ / metrics_name, "");  // a folder that cannot be written to shows now
  return progress;
}

void RunFolder::require_no_run(bool resume) const {
  const auto refuse = [&](const char* file) {
    fail("{} holds another run's {}{}", folder_.string(), file,
         resume ? ", but no checkpoint to resume from. Choose another folder"
                : ". Resume that run, or choose another folder");
  };
  for (const char* file : {checkpoint_name, weights_name, config_name}) {
    if (storage::exists(folder_ / file)) refuse(file);
  }
  // Rows alone are what a run leaves that ended before its first checkpoint. Resuming it starts over.
  const std::filesystem::path metrics = folder_ / metrics_name;
  if (!resume && storage::exists(metrics) && storage::open_file(metrics)->size() > 0) refuse(metrics_name);
}

void RunFolder::save(const Module& model, const ModelState& state, const Progress& progress) {
  // The checkpoint comes before the files that a resumed run can write again.
  write_checkpoint(folder_ / checkpoint_name, identity_, state, {progress, metrics_.flush()});
  storage::write_file(folder_ / config_name, identity_.config);
  save_weights(model, folder_ / weights_name);
}

}  // namespace gradwire::train
