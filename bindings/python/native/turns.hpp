#pragma once

// Lets Python's threads share what C++ allows only one thread at a time.

#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "interpreter.hpp"

namespace gradwire::python {

class Turns {
 public:
  /// `what` is a literal for messages. `on_interrupt` runs if Ctrl-C ends a wait for the turn.
  explicit Turns(std::string_view what, std::function<void()> on_interrupt = {})
      : what_(what), on_interrupt_(std::move(on_interrupt)) {}

  [[nodiscard]] bool are_of_this_process() const { return birthplace_.is_this_process(); }

 private:
  friend class Turn;

  std::string_view what_;
  std::function<void()> on_interrupt_;
  Birthplace birthplace_;
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
};

/// It is made with the GIL, which it releases if it has to wait. The thread that has one may take another.
class Turn {
 public:
  explicit Turn(Turns& turns);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  Turns& turns_;
  bool is_outermost_;
};

}  // namespace gradwire::python
