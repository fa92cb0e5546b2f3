#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/store.hpp"

namespace gradwire::storage {
namespace {

/// What is being done to which path, for the error if it fails.
struct Action {
  std::string_view verb;
  Path path;

  [[noreturn]] void fail(std::string_view cause) const {
    gradwire::fail<IoError>("cannot {} {}: {}", verb, path.string(), cause);
  }
  [[noreturn]] void fail_with_errno() const {
    const int number = errno;
    const std::string cause = std::generic_category().message(number);
    if (number == ENOENT || number == ENOTDIR || number == EISDIR) fail(cause);
    gradwire::fail<Unavailable>("cannot {} {}: {}", verb, path.string(), cause);
  }

  void check(const std::error_code& error) const {
    if (error) fail(error.message());
  }

  /// The result of a system call, repeated while signals interrupt it.
  template <class Call>
  auto call(Call&& system_call) const {
    for (;;) {
      const auto result = system_call();
      if (result >= 0) return result;
      if (errno != EINTR) fail_with_errno();
    }
  }

  void require_regular(const struct stat& status) const {
    if (!S_ISREG(status.st_mode))
      fail(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
};

/// Not a Descriptor, whose opening holds a lock that all sockets need: a file server may hang.
class OpenFile {
 public:
  // Without O_NONBLOCK, opening a pipe waits for its other end. Regular files ignore the flag.
  OpenFile(const Action& action, const Path& path, int flags, mode_t mode = 0666)
      : fd_(action.call([&] { return ::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode); })) {}
  ~OpenFile() { ::close(fd_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_;
};

class LocalFile final : public InputFile {
 public:
  explicit LocalFile(const Path& path) : action_{"read", path}, file_(action_, path, O_RDONLY) {
    struct stat status {};
    action_.call([&] { return ::fstat(file_.get(), &status); });
    action_.require_regular(status);
    size_ = status.st_size;
  }

  [[nodiscard]] std::uint64_t size() const override { return size_; }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    while (!into.empty()) {
      const auto count = action_.call([&] { return ::pread(file_.get(), into.data(), into.size(), offset); });
      if (count == 0) action_.fail(fmt::format("it ends before byte {}", offset + into.size()));
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  Action action_;
  OpenFile file_;
  std::uint64_t size_ = 0;
};

void write_all(const Action& action, const OpenFile& file, Bytes bytes) {
  while (!bytes.empty()) {
    bytes = bytes.subspan(action.call([&] { return ::write(file.get(), bytes.data(), bytes.size()); }));
  }
}

/// A new name is durable only once its folder is.
void sync_folder(const Action& action, const Path& path) {
  const OpenFile folder(action, path, O_RDONLY | O_DIRECTORY);
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  action.call([&] { return ::fsync(folder.get()) == 0 || errno == EINVAL ? 0 : -1; });
}

class NewFile final : public OutputFile {
 public:
  explicit NewFile(const Path& path, mode_t mode = 0666)
      : action_{"write", path},
        temporary_(folder_of(path) / temporary_name()),
        file_(action_, temporary_, O_WRONLY | O_CREAT | O_EXCL, mode) {}
  ~NewFile() override { ::unlink(temporary_.c_str()); }

  void append(Bytes bytes) override { write_all(action_, file_, bytes); }

  void finish() override {
    action_.call([&] { return ::fsync(file_.get()); });
    action_.call([&] { return ::rename(temporary_.c_str(), action_.path.c_str()); });
    sync_folder(action_, folder_of(action_.path));
  }

  /// In place of `finish`. False if the name is taken.
  [[nodiscard]] bool claim() {
    action_.call([&] { return ::fsync(file_.get()); });
    if (::link(temporary_.c_str(), action_.path.c_str()) == 0) return true;
    if (errno != EEXIST) action_.fail_with_errno();
    return are_same(temporary_, action_.path);  // NFS may have sent the request twice
  }

  [[nodiscard]] const Path& temporary() const override { return temporary_; }

 private:
  Action action_;
  Path temporary_;
  OpenFile file_;
};

class LocalLog final : public LogFile {
 public:
  explicit LocalLog(const Path& path)
      : action_{"write", path}, file_(action_, path, O_WRONLY | O_CREAT | O_APPEND) {}

  void append(std::string_view text) override {
    write_all(action_, file_, std::as_bytes(std::span{text}));
    // NFS sends what was written when any descriptor of the file is closed.
    ::close(action_.call([&] { return ::fcntl(file_.get(), F_DUPFD_CLOEXEC, 0); }));
  }

 private:
  Action action_;
  OpenFile file_;
};

class LocalStore final : public Store {
 public:
  [[nodiscard]] std::optional<std::string> identity_of(const Path& path) const override {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
    return fmt::format("{:x}:{:x}", status.st_dev, status.st_ino);
  }

  [[nodiscard]] std::unique_ptr<InputFile> open_file(const Path& file) const override {
    return std::make_unique<LocalFile>(file);
  }

  [[nodiscard]] std::unique_ptr<OutputFile> create_file(const Path& file) const override {
    // Renaming would replace a device such as /dev/null.
    if (struct stat status{}; ::stat(file.c_str(), &status) == 0)
      Action{"write", file}.require_regular(status);
    return std::make_unique<NewFile>(file);
  }

  void write_file(const Path& file, std::span<const Bytes> pieces) const override {
    const std::unique_ptr<OutputFile> output = create_file(file);
    for (const Bytes piece : pieces) output->append(piece);
    output->finish();
  }

  [[nodiscard]] bool claim_file(const Path& file, std::string_view text) const override {
    NewFile content(file, 0600);  // from the start, since it may hold a secret
    content.append(std::as_bytes(std::span{text}));
    return content.claim();
  }

  void append_file(const Path& file, std::string_view text) const override {
    const Action action{"write", file};
    write_all(action, OpenFile(action, file, O_WRONLY | O_CREAT | O_APPEND), std::as_bytes(std::span{text}));
  }

  [[nodiscard]] std::unique_ptr<LogFile> open_log(const Path& file) const override {
    return std::make_unique<LocalLog>(file);
  }

  void move(const Path& from, const Path& to) const override {
    const std::string verb = fmt::format("move {} to", from.string());
    const Action action{verb, to};
    action.call([&] { return ::rename(from.c_str(), to.c_str()); });
    sync_folder(action, folder_of(to));
  }

  void duplicate_file(const Path& from, const Path& to) const override {
    // Object stores that are mounted as file systems have no hard links.
    if (::linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), AT_SYMLINK_FOLLOW) == 0) return;
    const auto input = storage::open_file(from);
    const auto output = create_file(to);
    std::vector<std::byte> buffer(std::size_t{1} << 20U);
    for (std::uint64_t offset = 0; offset < input->size(); offset += buffer.size()) {
      const std::span piece =
          std::span{buffer}.first(std::min<std::uint64_t>(buffer.size(), input->size() - offset));
      input->read(offset, piece);
      output->append(piece);
    }
    output->finish();
  }

  [[nodiscard]] bool exists(const Path& path) const override {
    std::error_code error;
    const bool found = std::filesystem::exists(path, error);
    Action{"look for", path}.check(error);
    return found;
  }

  [[nodiscard]] bool is_folder(const Path& path) const override {
    std::error_code ignored;  // whoever opens the path next reports it
    return std::filesystem::is_directory(path, ignored);
  }

  [[nodiscard]] std::chrono::milliseconds last_change(const Path& path) const override {
    struct stat status {};
    Action{"look for", path}.call([&] { return ::stat(path.c_str(), &status); });
    return std::chrono::milliseconds{status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000};
  }

  void remove_file(const Path& file) const override {
    if (::unlink(file.c_str()) != 0 && errno != ENOENT) {
      const std::error_code error(errno, std::generic_category());
      Action{"remove", file}.check(error);
    }
  }

  void make_folder(const Path& folder) const override {
    const Action action{"make the folder", folder};
    Path made;
    for (const Path& name : folder) {
      made /= name;
      std::error_code error;
      if (std::filesystem::create_directory(made, error)) sync_folder(action, folder_of(made));
      if (error == std::errc::file_exists) action.fail(made.string() + " is a file");
      action.check(error);
    }
  }

  void remove_folder(const Path& folder) const override {
    std::error_code error;
    std::filesystem::remove_all(folder, error);
    Action{"remove", folder}.check(error);
  }

  void write_link(const Path& link, const Path& target) const override {
    const Action action{"make the link", link};
    const Path temporary = folder_of(link) / temporary_name();
    action.call([&] { return ::symlink(target.c_str(), temporary.c_str()); });
    try {
      action.call([&] { return ::rename(temporary.c_str(), link.c_str()); });
    } catch (...) {
      ::unlink(temporary.c_str());
      throw;
    }
    sync_folder(action, folder_of(link));
  }

  [[nodiscard]] Path read_link(const Path& link) const override {
    std::error_code no_link;
    Path target = std::filesystem::read_symlink(link, no_link);
    if (!no_link || !std::filesystem::is_regular_file(link, no_link)) return target;
    try {
      return target_of_link_file(LocalFile(link));
    } catch (const IoError&) {
      return {};
    }
  }

  [[nodiscard]] std::vector<Entry> list(const Path& folder) const override {
    std::vector<Entry> entries;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      std::error_code ignored;  // whoever opens it reports that
      entries.push_back({entry->path().filename(), entry->is_directory(ignored)});
    }
    Action{"list the folder", folder}.check(error);
    return entries;
  }
};

}  // namespace

const Store& local_store() {
  static const auto* const store = new LocalStore;  // for as long as any static Trainer
  return *store;
}

}  // namespace gradwire::storage
