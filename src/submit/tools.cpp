#include "submit/tools.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "submit/quoting.hpp"

namespace gradwire::submit {
namespace {

using namespace std::chrono_literals;
using launch::checked;
using launch::OwnedFd;
using std::chrono::steady_clock;

[[noreturn]] void become(const Call& call, int output, int errors, const sigset_t& mask) {
  ::setsid();
  ::dup2(output, STDOUT_FILENO);
  ::dup2(errors, STDERR_FILENO);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const auto& [name, value] : call.variables) ::setenv(name.c_str(), value.c_str(), 1);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);

  const int error = launch::execute(call.words);
  std::fprintf(stderr, "cannot start '%s': %s\n", call.words.front().c_str(), std::strerror(error));
  ::_exit(127);
}

/// A program that does not outlive this object.
class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (status()) return;
    send(SIGTERM);  // Java then removes its temporary files
    const auto deadline = steady_clock::now() + 5s;
    while (!status() && steady_clock::now() < deadline) std::this_thread::sleep_for(10ms);
    if (status()) return;
    send(SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  /// Empty while it runs.
  std::optional<int> status() {
    if (int raw = 0; !status_ && ::waitpid(pid_, &raw, WNOHANG) == pid_) status_ = launch::shell_status(raw);
    return status_;
  }

 private:
  // It has no group of its own just after the fork.
  void send(int signal) const {
    if (::killpg(pid_, signal) != 0) ::kill(pid_, signal);
  }

  pid_t pid_;
  std::optional<int> status_;
};

void read_available(OwnedFd& reader, std::string& text) {
  std::array<char, 4096> buffer{};
  while (launch::is_readable(reader)) {
    const ssize_t count = ::read(reader.get(), buffer.data(), buffer.size());
    if (count <= 0) return reader.reset();
    text.append(buffer.data(), count);
  }
}

void hand_over_lines(std::string& text, const Call& call) {
  std::size_t start = 0;
  for (std::size_t end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1)
    call.on_line(std::string_view(text).substr(start, end - start));
  text.erase(0, start);
}

}  // namespace

Tools::Tools() {
  launch::fill_standard_streams();
  ::signal(SIGCHLD, SIG_DFL);  // if it came to us ignored, exit statuses would be thrown away
  sigset_t watched = launch::unless_ignored({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM});
  signals_ = launch::watch_signals(watched);
  sigaddset(&watched, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &watched, &inherited_mask_);
}

void Tools::throw_if_interrupted() {
  while (const int number = launch::next_signal(signals_)) {
    const auto now = steady_clock::now();
    if (number == SIGCHLD || (last_interruption_ && now < *last_interruption_ + 1s)) continue;
    last_interruption_ = now;
    throw Interrupted(number);
  }
}

CallResult Tools::run(const Call& call) {
  launch::Pipe output = launch::make_pipe();
  launch::Pipe errors = launch::make_pipe();
  const int output_fd = call.output_fd.value_or((call.on_line ? errors : output).writer.get());
  const pid_t pid = checked(::fork(), "start a program");
  if (pid == 0) become(call, output_fd, errors.writer.get(), inherited_mask_);
  Child child(pid);
  output.writer.reset();
  errors.writer.reset();

  const auto start = steady_clock::now();
  CallResult result;
  while (true) {
    std::array<pollfd, 3> events{
        {{output.reader.get(), POLLIN}, {errors.reader.get(), POLLIN}, {signals_.get(), POLLIN}}};
    ::poll(events.data(), events.size(), 1000);
    throw_if_interrupted();
    const std::optional<int> status = child.status();  // first, so that its last words are read below
    read_available(output.reader, result.output);
    read_available(errors.reader, result.errors);
    if (call.on_line) hand_over_lines(result.errors, call);
    if (status) {
      if (call.on_line && !result.errors.empty()) call.on_line(std::exchange(result.errors, {}));
      result.status = *status;
      return result;
    }
    if (call.limit && steady_clock::now() > start + *call.limit)
      fail<Error>("`{}` did not end within {} s", command_line(call.words), call.limit->count());
  }
}

std::string Tools::output_of(const Call& call) {
  CallResult result = run(call);
  if (result.status == 0) return std::move(result.output);
  result.errors.erase(result.errors.find_last_not_of('\n') + 1);
  fail<Error>("`{}` ended with status {}: {}", command_line(call.words), result.status, result.errors);
}

}  // namespace gradwire::submit
