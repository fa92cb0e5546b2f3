#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "train/storage/folder_lock.hpp"

namespace gradwire::train {

/// A job's rank 0, from one era on.
struct WriterId {
  std::uint64_t job = 0;
  std::int64_t era = 0;
};

/// The right to change a run's folder, in the form of a hidden folder there.
///
/// Files come into the run's folder by being renamed out of this one, and go by being renamed into it. So
/// whoever takes it away has deposed its owner, even one that is stopped between any two instructions.
/// Threads may work on different names at once.
class WriterFolder {
 public:
  /// Makes `run` if need be. Throws InvalidArgument if another job is writing there.
  WriterFolder(const std::filesystem::path& run, WriterId id);
  ~WriterFolder();
  WriterFolder(const WriterFolder&) = delete;
  WriterFolder& operator=(const WriterFolder&) = delete;

  /// Deposes this job's writers of earlier eras. First the job must have confirmed this writer, after this
  /// folder was made: then any successor will find it.
  void depose_predecessors() const;

  /// Clears away what jobs that have ended left behind.
  void remove_abandoned() const;

  /// `make` writes a durable file, link or folder at the path that it is given, which then becomes `name` in
  /// one step. After a failure nothing is left of it.
  void write(const std::string& name, const std::function<void(const std::filesystem::path&)>& make) const;
  /// The same through a draft of another name.
  void write(const std::string& name, const std::string& draft_name,
             const std::function<void(const std::filesystem::path&)>& make) const;

  /// A file or a whole folder. Does nothing if it is not there.
  void remove(const std::string& name) const;

  /// Throws IoError, as a write of `name` would, if this writer has been deposed.
  void require_office(const std::string& name) const;

  [[nodiscard]] const std::filesystem::path& run() const { return run_; }

 private:
  void require_no_rival() const;

  std::filesystem::path run_;
  WriterId id_;
  std::filesystem::path path_;
  std::unique_ptr<FolderLock> lock_;
};

}  // namespace gradwire::train
