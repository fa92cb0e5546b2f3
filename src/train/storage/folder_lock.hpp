#pragma once

#include <filesystem>
#include <memory>

namespace gradwire::train {

/// Shows that a folder's owner lives, and ends with the process however that ends.
class FolderLock {
 public:
  virtual ~FolderLock() = default;

  /// Of another folder in the same store.
  [[nodiscard]] virtual bool is_held(const std::filesystem::path& folder) = 0;
};

/// On a disk it is the system's lock. A remote store has none, so there it is a lease, which a thread renews
/// and which `is_held` may have to wait out: an owner that is silent for the peer timeout counts as gone.
std::unique_ptr<FolderLock> lock_folder(const std::filesystem::path& folder);

}  // namespace gradwire::train
