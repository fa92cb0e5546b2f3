#include "train/storage/checkpoint_series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <functional>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/storage.hpp"

namespace gradwire::train {
namespace {

using storage::Path;

// Not "checkpoint-500", which is what people call the copies that they mean to keep.
constexpr std::string_view older_prefix = "checkpoint.step-";

std::string older_name(std::int64_t step) { return fmt::format("{}{}.safetensors", older_prefix, step); }

/// Highest first.
std::vector<std::int64_t> older_steps(const Path& run) {
  std::vector<std::int64_t> steps;
  for (const std::string& name : storage::list_folder(run)) {
    if (!name.starts_with(older_prefix)) continue;
    std::int64_t step = 0;
    std::from_chars(name.data() + older_prefix.size(), name.data() + name.size(), step);
    if (name == older_name(step) && !storage::is_folder(run / name)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater{});
  return steps;
}

}  // namespace

std::vector<std::string> checkpoints_in(const Path& run) {
  std::vector<std::string> names;
  if (storage::exists(run / checkpoint_name)) names.emplace_back(checkpoint_name);
  for (const std::int64_t step : older_steps(run)) names.push_back(older_name(step));
  return names;
}

std::optional<Bookmark> CheckpointSeries::read_newest(const ModelState& state) {
  std::vector<std::string> faults;
  damaged_.clear();
  for (const std::string& name : checkpoints_in(writer_.run())) {
    try {
      Bookmark bookmark = read_checkpoint(writer_.run() / name, identity_, state);
      for (const std::string& fault : faults) {
        log(LogLevel::warning, "passing over a damaged checkpoint for that of step {}: {}",
            bookmark.progress.steps, fault);
      }
      return bookmark;
    } catch (const DamagedCheckpoint& error) {
      faults.emplace_back(error.what());
      damaged_.insert(name);
    }
  }
  if (faults.empty()) return std::nullopt;
  fail<IoError>("{} holds no sound checkpoint: {}", writer_.run().string(), fmt::join(faults, "; "));
}

void CheckpointSeries::add(const ModelState& state, const Bookmark& bookmark) {
  writer_.write(checkpoint_name, [&](const Path& draft) {
    write_checkpoint(draft, identity_, state, bookmark);
    keep_predecessor_of(bookmark.progress.steps);
  });
  damaged_.erase(checkpoint_name);
  prune(bookmark.progress.steps);
  damaged_.clear();
}

void CheckpointSeries::keep_predecessor_of(std::int64_t step) const {
  if (kept_ <= 1 || damaged_.contains(checkpoint_name)) return;
  const Path file = writer_.run() / checkpoint_name;
  const std::optional<Bookmark> bookmark = peek_checkpoint(file);
  if (!bookmark || bookmark->progress.steps >= step) return;
  // A kill may have left this very file under that name, and renaming one link onto another does nothing.
  const std::string name = older_name(bookmark->progress.steps);
  if (!storage::is_folder(writer_.run() / name)) writer_.remove(name);
  writer_.write(name, [&](const Path& draft) { storage::duplicate_file(file, draft); });
}

void CheckpointSeries::prune(std::int64_t step) const {
  int kept = 1;
  for (const std::int64_t older : older_steps(writer_.run())) {
    const std::string name = older_name(older);
    if (older < step && kept < kept_ && !damaged_.contains(name)) {
      ++kept;
    } else {
      writer_.remove(name);
    }
  }
}

void CheckpointSeries::remove_unused_tables() const {
  std::set<std::string> folders;
  for (const std::string& name : checkpoints_in(writer_.run())) {
    const std::optional<Bookmark> bookmark = peek_checkpoint(writer_.run() / name);
    if (!bookmark) return;
    folders.insert(bookmark->table_folder);
  }
  remove_old_tables(writer_, folders);
}

}  // namespace gradwire::train
