#include "cli/predict_output.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "cli/train_signals.hpp"

namespace gradwire::cli {
namespace {

std::array<char, PATH_MAX> unfinished{};

void remove_and_die(int number) {
  ::unlink(unfinished.data());
  die_of(number);
}

}  // namespace

Output::Output(const std::string& file) {
  if (file == "-") return;
  file_ = storage::create_file(file);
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
