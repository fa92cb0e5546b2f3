#include "launch/posix.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/fail.hpp"

namespace gradwire::launch {

void OwnedFd::reset() {
  if (fd_ >= 0) ::close(release());
}

int checked(int result, std::string_view action) {
  if (result < 0) fail<Error>("cannot {}: {}", action, std::strerror(errno));
  return result;
}

void fill_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "open /dev/null");
  }
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {OwnedFd(ends[0]), OwnedFd(ends[1])};
}

bool is_readable(const OwnedFd& reader) {
  pollfd event{reader.get(), POLLIN};
  return ::poll(&event, 1, 0) > 0;
}

sigset_t unless_ignored(std::initializer_list<int> signals) {
  sigset_t heeded;
  sigemptyset(&heeded);
  for (const int number : signals) {
    struct sigaction inherited {};
    ::sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&heeded, number);
  }
  return heeded;
}

OwnedFd watch_signals(const sigset_t& signals) {
  return OwnedFd(checked(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"));
}

int next_signal(const OwnedFd& watched) {
  signalfd_siginfo info{};
  return ::read(watched.get(), &info, sizeof info) == sizeof info ? static_cast<int>(info.ssi_signo) : 0;
}

int execute(std::span<const std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  ::execvp(words.front(), words.data());
  return errno;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? signal_base + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string random_hex(std::size_t bytes) {
  std::vector<std::uint8_t> random(bytes);
  checked(::getentropy(random.data(), bytes), "get random bytes");
  return fmt::format("{:02x}", fmt::join(random, ""));
}

}  // namespace gradwire::launch
