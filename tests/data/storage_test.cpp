#include "base/storage.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gradwire::storage {
namespace {

using Names = std::vector<std::string>;

std::ptrdiff_t entries_in(const Scratch& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

/// Makes writes fail midway, as on a full disk. The kernel also raises SIGXFSZ, which goes to `handler`.
class FileSizeLimit {
 public:
  FileSizeLimit(rlim_t bytes, void (*handler)(int)) : old_handler_(std::signal(SIGXFSZ, handler)) {
    getrlimit(RLIMIT_FSIZE, &old_limit_);
    const rlimit limit{bytes, old_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_limit_);
    std::signal(SIGXFSZ, old_handler_);
  }

 private:
  void (*old_handler_)(int);
  rlimit old_limit_{};
};

TEST_CASE("a file is written in pieces, replaced, extended and removed") {
  const Scratch folder;
  const Path file = folder / "notes";
  const std::array<char, 3> letters{'a', '\0', 'b'};
  const Bytes piece = std::as_bytes(std::span{letters});
  write_file(file, std::array{piece, Bytes{}, piece.last(1)});
  CHECK(read_file(file, 4) == std::string("a\0bb", 4));

  const auto opened_before = open_file(file);
  write_file(file, "new");
  append_file(file, "er");
  CHECK(content_of(file) == "newer");
  std::byte last{};
  opened_before->read(3, {&last, 1});
  CHECK(last == std::byte{'b'});
  CHECK_THAT(error_of<IoError>([&] { opened_before->read(4, {&last, 1}); }), has_text("ends before byte 5"));
  CHECK_THAT(error_of<IoError>([&] { read_file(file, 4); }), has_text("5 bytes, and the limit is 4"));

  CHECK(storage::exists(file));
  remove_file(file);
  remove_file(file);
  CHECK_FALSE(storage::exists(file));
  CHECK(entries_in(folder) == 0);
}

TEST_CASE("a name of the greatest length can be written") {
  const Scratch folder;
  const std::string name(255, 'n');
  write_file(folder / name, "text");
  CHECK(list_folder(folder.path()) == Names{name});
}

TEST_CASE("folders are made with their parents, and listed in order") {
  const Scratch folder;
  make_folder(folder / "b/c/");
  make_folder(folder / "b/c");
  write_file(folder / "a", "");
  CHECK(list_folder(folder.path()) == Names{"a", "b"});
  CHECK(list_folder(folder / "b") == Names{"c"});
  CHECK_THAT(error_of<IoError>([&] { make_folder(folder / "a/d"); }), has_text("a is a file"));
}

TEST_CASE("errors name the path and the cause") {
  const Scratch folder;
  const Path missing = folder / "no/file";
  const std::string cause = missing.string() + ": No such file or directory";
  CHECK_THAT(error_of<IoError>([&] { open_file(missing); }), has_text(cause));
  CHECK_THAT(error_of<IoError>([&] { write_file(missing, "x"); }), has_text(cause));
  CHECK_THAT(error_of<IoError>([&] { append_file(missing, "x"); }), has_text(cause));
  CHECK_THAT(error_of<IoError>([&] { list_folder(missing); }), has_text(cause));
  CHECK_THAT(error_of<IoError>([&] { open_file(folder.path()); }), has_text("it is a folder"));
  CHECK_THAT(error_of<IoError>([&] { write_file(folder.path(), "x"); }), has_text("it is a folder"));
}

TEST_CASE("a pipe is neither waited for nor replaced") {
  const Scratch folder;
  const Path pipe = folder / "pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  CHECK_THAT(error_of<IoError>([&] { open_file(pipe); }), has_text("not a regular file"));
  CHECK_THAT(error_of<IoError>([&] { write_file(pipe, "x"); }), has_text("not a regular file"));
  CHECK(std::filesystem::is_fifo(pipe));
}

TEST_CASE("a write that fails midway keeps the old file and leaves nothing else") {
  const Scratch folder;
  const Path file = folder.write("weights", "old");
  const std::string message = error_of<IoError>([&] {
    const FileSizeLimit limit(100, SIG_IGN);
    write_file(file, std::string(1000, 'x'));
  });
  CHECK(message == "cannot write " + file.string() + ": File too large");
  CHECK(content_of(file) == "old");
  CHECK(entries_in(folder) == 1);
}

TEST_CASE("a writer that is killed midway keeps the old file, and its temporary is harmless") {
  const Scratch folder;
  const Path file = folder.write("weights", "old");
  const pid_t writer = fork();
  if (writer == 0) {
    const FileSizeLimit limit(100, [](int) { raise(SIGKILL); });
    write_file(file, std::string(1000, 'x'));
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(writer, &status, 0) == writer);
  REQUIRE(WIFSIGNALED(status));

  CHECK(content_of(file) == "old");
  CHECK(entries_in(folder) == 2);
  CHECK(list_folder(folder.path()) == Names{"weights"});
  write_file(file, "new");
  remove_temporaries(folder.path());
  CHECK(entries_in(folder) == 1);
  CHECK(content_of(file) == "new");
}

TEST_CASE("writers of one file do not mix their content") {
  const Scratch folder;
  const std::string as(100'000, 'a');
  const std::string bs(50'000, 'b');
  const Path file = folder.write("shared", as);
  const auto rewrite = [&](const std::string& text) {
    for (int i = 0; i < 5; ++i) write_file(file, text);
  };
  const std::jthread first(rewrite, as);
  const std::jthread second(rewrite, bs);
  for (int i = 0; i < 100; ++i) {
    const std::string text = read_file(file, as.size());
    REQUIRE((text == as || text == bs));
  }
}

}  // namespace
}  // namespace gradwire::storage
