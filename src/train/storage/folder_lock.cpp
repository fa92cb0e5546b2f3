#include "train/storage/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <optional>
#include <set>

#include "base/descriptor.hpp"
#include "base/interruption.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/storage.hpp"
#include "base/thread.hpp"

namespace gradwire::train {
namespace {

using std::chrono::milliseconds;
using storage::Path;

Descriptor open_folder(const Path& folder) {
  return Descriptor::open([&] { return ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); });
}

class SystemLock final : public FolderLock {
 public:
  explicit SystemLock(const Path& folder) : descriptor_(open_folder(folder)) {
    if (!descriptor_) fail<IoError>("cannot open the folder {}: {}", folder.string(), errno_text());
    if (flock(descriptor_.get(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno == EWOULDBLOCK) fail("{} is in use by another run that is starting", folder.string());
    // Some cluster file systems are mounted without locks.
    log(LogLevel::warning, "cannot lock {} ({}), so make sure that no other run uses it", folder.string(),
        errno_text());
  }

  [[nodiscard]] bool is_held(const Path& folder) override {
    const Descriptor probe = open_folder(folder);
    return probe && flock(probe.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  }

 private:
  Descriptor descriptor_;
};

/// An empty file, "lease-TERM-COUNT", which its owner renames several times in a term of so many
/// milliseconds. A rename cannot bring back a folder that was taken away, and it shows in the folder's time.
class Lease final : public FolderLock {
 public:
  explicit Lease(Path folder)
      : folder_(std::move(folder)),
        term_(std::chrono::ceil<milliseconds>(to_duration(read_seconds(Setting::peer_timeout)))) {
    storage::write_file(folder_ / name_for(0), "");
    renewer_ = start_thread("gw-lease", [this] { keep_renewing(); });
  }

  ~Lease() override {
    has_ended_ = true;
    renewer_.join();
  }

  [[nodiscard]] bool is_held(const Path& folder) override {
    if (lapsed_.contains(folder)) return false;  // or one that wakes now would be neither refused nor deposed
    if (const std::optional<std::string> seen = name_in(folder); seen && is_renewed(folder, *seen))
      return true;
    lapsed_.insert(folder);
    return false;
  }

 private:
  static constexpr std::string_view prefix = "lease-";
  static constexpr int renewals_in_a_term = 5;
  static constexpr milliseconds look_interval{250};

  [[nodiscard]] std::string name_for(std::uint64_t count) const {
    return fmt::format("{}{}-{}", prefix, term_.count(), count);
  }

  static std::optional<std::string> name_in(const Path& folder) {
    try {
      for (const std::string& name : storage::list_folder(folder)) {
        if (name.starts_with(prefix)) return name;
      }
    } catch (const storage::Unavailable&) {
      throw;
    } catch (const IoError&) {  // its owner has removed it
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_renewed(const Path& folder, const std::string& seen) const {
    milliseconds::rep term = 0;
    std::from_chars(seen.data() + prefix.size(), seen.data() + seen.size(), term);
    // Both times are the store's, so no host's clock matters.
    milliseconds left = milliseconds{term} - (storage::last_change(folder_) - storage::last_change(folder));
    if (left > milliseconds::zero()) {
      log(LogLevel::warning, "waiting up to {:.0f} s to see whether another run in {} is still going",
          to_seconds(left), storage::folder_of(folder).string());
    }
    for (; left > milliseconds::zero(); left -= look_interval) {
      sleep_interruptibly(look_interval);
      if (const std::optional<std::string> name = name_in(folder); name != seen) return name.has_value();
    }
    return false;
  }

  void keep_renewing() {
    const InterruptionScope until_the_end([this] { return has_ended_.load(); });
    for (std::uint64_t count = 1; !has_ended_; ++count) {
      try {
        sleep_interruptibly(Duration{term_} / renewals_in_a_term);
        if (const auto name = name_in(folder_)) storage::move(folder_ / *name, folder_ / name_for(count));
      } catch (const std::exception&) {  // the owner's own next write meets the cause, and reports it
      }
    }
  }

  Path folder_;
  milliseconds term_;
  std::set<Path> lapsed_;
  std::atomic<bool> has_ended_ = false;
  std::thread renewer_;
};

}  // namespace

std::unique_ptr<FolderLock> lock_folder(const Path& folder) {
  if (storage::is_remote(folder)) return std::make_unique<Lease>(folder);
  return std::make_unique<SystemLock>(folder);
}

}  // namespace gradwire::train
