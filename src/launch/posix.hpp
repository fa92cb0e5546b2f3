#pragma once

#include <csignal>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace gradwire::launch {

/// Owns a file descriptor. Unlike the library's Descriptor it stays open in a forked child, as a launcher
/// needs.
class OwnedFd {
 public:
  OwnedFd() = default;
  explicit OwnedFd(int fd) : fd_(fd) {}
  OwnedFd(OwnedFd&& other) noexcept : fd_(other.release()) {}
  OwnedFd& operator=(OwnedFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~OwnedFd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset();

 private:
  int fd_ = -1;
};

/// Both ends are closed on exec.
struct Pipe {
  OwnedFd reader;
  OwnedFd writer;
};

/// Returns a system call's result, or throws "cannot <action>: <errno's text>" if it is negative.
int checked(int result, std::string_view action);

/// A standard stream that is closed would give its number to one of our pipes.
void fill_standard_streams();

Pipe make_pipe();

/// Whether a read would not block. False once it is closed.
bool is_readable(const OwnedFd& reader);

/// Those of `signals` that this process has not inherited as ignored, as SIGHUP is under nohup.
sigset_t unless_ignored(std::initializer_list<int> signals);

/// A descriptor from which blocked `signals` can be read.
OwnedFd watch_signals(const sigset_t& signals);

/// The next pending signal of such a descriptor, or 0.
int next_signal(const OwnedFd& watched);

/// Replaces this process by the command. It returns only if that fails, with the errno.
int execute(std::span<const std::string> command);

/// A shell gives the exit status, or this plus the number of the signal.
inline constexpr int signal_base = 128;
int shell_status(int wait_status);

/// Two digits for each of up to 256 bytes.
std::string random_hex(std::size_t bytes);

}  // namespace gradwire::launch
