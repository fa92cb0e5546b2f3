#include "cli/predict_output.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "cli/predict_lines.hpp"
#include "cli/signals.hpp"

namespace gradwire::cli {
namespace {

std::array<char, PATH_MAX> unfinished{};

void remove_and_die(int number) {
  ::unlink(unfinished.data());
  die_of(number);
}

bool is_standard_output(const std::string& file) {
  struct stat named {};
  struct stat standard {};
  return file == "-" || (::stat(file.c_str(), &named) == 0 && ::fstat(STDOUT_FILENO, &standard) == 0 &&
                         named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

/// After `--out photos/*.jpg`, with the name forgotten, it is somebody's picture.
void require_replaceable(const storage::Path& file) {
  if (!storage::exists(file)) return;
  if (storage::is_folder(file)) fail<IoError>("cannot write {}: it is a folder", file.string());
  if (std::error_code ignored; !storage::is_remote(file) && !std::filesystem::is_regular_file(file, ignored))
    fail<IoError>("cannot write {}: it is not a regular file", file.string());
  constexpr std::uint64_t start_bytes = 1 << 16;  // more than any path takes, escaped
  const auto input = storage::open_file(file);
  std::string start(std::min(input->size(), start_bytes), '\0');
  input->read(0, std::as_writable_bytes(std::span{start}));
  if (!start.empty() && !starts_like_a_line(start))
    fail("--out would replace {}, which holds something else than predictions. Choose another name",
         file.string());
}

/// The last link's target need not exist.
storage::Path behind_links(storage::Path path) {
  if (storage::is_remote(path)) return path;
  constexpr int most_links = 40;  // as in Linux
  for (int links = 0; links <= most_links; ++links) {
    const storage::Path target = storage::read_link(path);
    if (target.empty()) return path;
    path = path.parent_path() / target;
  }
  fail<IoError>("cannot write {}: too many links lead to it", path.string());
}

}  // namespace

Output::Output(const std::string& file) {
  if (is_standard_output(file)) return;
  require_replaceable(file);
  file_ = storage::create_file(behind_links(file));
  if (storage::is_remote(file)) return;  // a signal's handler could not remove the temporary
  file_->temporary().native().copy(unfinished.data(), unfinished.size() - 1);
  std::signal(SIGTERM, remove_and_die);
  std::signal(SIGINT, remove_and_die);
}

void Output::write(std::string_view text) {
  if (file_) return file_->append(std::as_bytes(std::span{text}));
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail<IoError>("cannot write to standard output: {}", std::generic_category().message(errno));
}

void Output::finish() {
  if (file_) file_->finish();
}

}  // namespace gradwire::cli
