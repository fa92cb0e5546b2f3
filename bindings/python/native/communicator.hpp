#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include <gradwire/communicator.hpp>

#include "interpreter.hpp"

namespace gradwire::python {

/// Python's Communicator. Any thread may use it: they take turns to start calls. The interpreter's exit
/// closes it.
class PyCommunicator {
 public:
  /// While it lives, no other thread starts a call. It is made with the GIL, which it releases if it has to
  /// wait.
  class Turn {
   public:
    explicit Turn(PyCommunicator& world);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    PyCommunicator& world_;
  };

  explicit PyCommunicator(Communicator communicator);
  PyCommunicator(const PyCommunicator&) = delete;
  PyCommunicator& operator=(const PyCommunicator&) = delete;
  ~PyCommunicator();

  /// For what starts no call, such as `rank` and `abort`, and for the holder of a Turn.
  [[nodiscard]] Communicator& get() { return communicator_; }

  /// Runs `body(Communicator&)` in this thread's turn and without the GIL.
  template <class Body>
  auto call(Body&& body) {
    const Turn turn(*this);
    return without_gil([&] { return body(communicator_); });
  }

  void close();

 private:
  Communicator communicator_;
  Birthplace birthplace_;
  std::timed_mutex turn_;
  std::atomic<std::thread::id> holder_;
};

}  // namespace gradwire::python
