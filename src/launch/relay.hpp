#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "launch/posix.hpp"

namespace gradwire::launch {

/// Copies the workers' output to one descriptor, so that no line runs into another rank's. On a terminal,
/// lines are tagged by rank and each worker writes to a terminal of its own; elsewhere they pass unchanged.
///
/// It has a thread of its own: a reader that is slow, such as a pager, must not delay a signal.
class Relay {
 public:
  explicit Relay(int target);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { finish(); }

  /// Adds a source, before `start`, and returns the end that the worker writes to.
  OwnedFd add_source(std::string tag);

  void start();

  /// Tells the workers' terminals the size of the real one.
  void resize() const;

  /// Copies what has been written so far, and stops.
  void finish();

  /// After `finish`: the last few kilobytes of a source, in the order of `add_source`.
  [[nodiscard]] const std::string& tail(std::size_t index) const { return sources_.at(index).tail; }

  /// After `finish`: the errno with which output was lost, or 0.
  [[nodiscard]] int error() const { return error_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Source {
    OwnedFd reader;
    std::string tag;
    bool open = true;
    std::string held;  // the start of a line
    Clock::time_point held_since;
    std::string tail;
  };

  void resize(const Source& source) const;
  void run();
  void read_from(Source& source);
  int release_stale_lines();
  void release(Source& source, std::size_t size);
  std::string with_tags(std::string_view text, std::string_view tag);
  void write(std::string_view text);

  const int target_;
  const bool terminal_;
  std::vector<Source> sources_;
  const Source* unfinished_ = nullptr;  // whose line the target ends in
  bool tag_due_ = true;
  int error_ = 0;
  Pipe stop_ = make_pipe();
  std::thread thread_;
};

}  // namespace gradwire::launch
