#include "train/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/fail.hpp"
#include "base/log.hpp"

namespace gradwire::train {

FolderLock::FolderLock(const std::filesystem::path& folder)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)), owner_(getpid()) {
  if (descriptor_ >= 0 && flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  const std::error_code error(errno, std::generic_category());
  if (descriptor_ < 0) fail<IoError>("cannot open the folder {}: {}", folder.string(), error.message());
  if (error == std::errc::operation_would_block) {
    close(descriptor_);
    fail("{} is in use by another run that is still going. Wait for it, or choose another folder",
         folder.string());
  }
  // Some cluster file systems are mounted without locks.
  log(LogLevel::warning, "cannot lock {} ({}), so make sure that no other run uses it", folder.string(),
      error.message());
}

FolderLock::~FolderLock() {
  // Forked children share the lock: they may neither keep it alive nor release it.
  if (getpid() == owner_) flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

}  // namespace gradwire::train
