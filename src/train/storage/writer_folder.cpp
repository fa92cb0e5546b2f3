#include "train/storage/writer_folder.hpp"

#include <charconv>
#include <optional>
#include <string_view>

#include "base/fail.hpp"
#include "base/storage.hpp"

namespace gradwire::train {
namespace {

using storage::Path;

constexpr std::string_view prefix = ".gradwire-writer-";

/// Making a folder makes its parents, and on HDFS so does writing a file. So a deposed writer can bring its
/// own folder back, but not with this one in it, where nothing is ever written.
constexpr const char* seal_name = "seal";

std::string name_of(WriterId id) { return fmt::format("{}{:016x}-{}", prefix, id.job, id.era); }

std::optional<WriterId> writer_named(std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  WriterId id;
  const char* const end = name.data() + name.size();
  const char* const dash = std::from_chars(name.data() + prefix.size(), end, id.job, 16).ptr;
  if (dash != end) std::from_chars(dash + 1, end, id.era);
  return name == name_of(id) ? std::optional(id) : std::nullopt;
}

/// What stays is hidden, and goes with the writer's folder.
void discard(const Path& path) {
  try {
    storage::remove_folder(path);
  } catch (const Error&) {
  }
}

}  // namespace

WriterFolder::WriterFolder(const Path& run, WriterId id) : run_(run), id_(id), path_(run / name_of(id)) {
  storage::make_folder(run_);
  storage::make_folder(path_ / seal_name);
  try {
    lock_ = lock_folder(path_);
    require_no_rival();  // after locking, so that of two jobs that start together one sees the other
  } catch (...) {
    discard(path_);
    throw;
  }
}

WriterFolder::~WriterFolder() { discard(path_); }

void WriterFolder::require_no_rival() const {
  for (const std::string& name : storage::list_folder(run_)) {
    const std::optional<WriterId> other = writer_named(name);
    if (other && other->job != id_.job && lock_->is_held(run_ / name)) {
      fail("{} is in use by another run that is still going. Wait for it, or choose another folder",
           run_.string());
    }
  }
}

void WriterFolder::depose_predecessors() const {
  for (const std::string& name : storage::list_folder(run_)) {
    const std::optional<WriterId> other = writer_named(name);
    if (other && other->job == id_.job && other->era < id_.era) remove(name);
  }
}

void WriterFolder::remove_abandoned() const {
  for (const std::string& name : storage::list_folder(run_)) {
    const std::optional<WriterId> other = writer_named(name);
    if (other && other->job != id_.job && !lock_->is_held(run_ / name)) remove(name);
  }
}

void WriterFolder::write(const std::string& name, const std::function<void(const Path&)>& make) const {
  write(name, name, make);
}

void WriterFolder::write(const std::string& name, const std::string& draft_name,
                         const std::function<void(const Path&)>& make) const {
  const Path draft = path_ / draft_name;
  require_office(name);  // or a draft that is a folder would bring this one back
  try {
    make(draft);
    require_office(name);
    storage::move(draft, run_ / name);
  } catch (...) {
    discard(draft);
    require_office(name);  // the better explanation
    throw;
  }
}

void WriterFolder::remove(const std::string& name) const {
  const Path removed = path_ / seal_name / ("removed-" + name);
  require_office(name);
  try {
    storage::move(run_ / name, removed);
  } catch (const IoError&) {
    if (storage::exists(run_ / name)) throw;
  }
  discard(removed);
}

void WriterFolder::require_office(const std::string& name) const {
  if (storage::exists(path_ / seal_name)) return;
  fail<IoError>("cannot write {}: another worker has taken the folder over, or it was removed",
                (run_ / name).string());
}

}  // namespace gradwire::train
