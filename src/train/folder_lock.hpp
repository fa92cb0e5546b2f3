#pragma once

#include <filesystem>

namespace gradwire::train {

/// Keeps other runs out of a folder. It writes nothing there, and ends with the process however that ends.
class FolderLock {
 public:
  /// Throws InvalidArgument if another run holds the folder.
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
  int owner_;
};

}  // namespace gradwire::train
