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
  /// wait. The thread that has the turn may take it again.
  class Turn {
   public:
    explicit Turn(PyCommunicator& world);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    PyCommunicator& world_;
    bool is_outermost_;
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

  /// For a collective whose arguments were refused before C++ saw them. It still takes its number, so that
  /// this rank's next call cannot pass for it with ranks that did make it.
  void forfeit_collective();

  void close();

  /// Whether `init` made it, and not `split` or `duplicate`.
  bool is_original = false;

 private:
  Communicator communicator_;
  Birthplace birthplace_;
  std::timed_mutex turn_;
  std::atomic<std::thread::id> holder_;
};

/// A buffer that every call refuses.
inline Buffer null_buffer() { return {nullptr, 1, DType::uint8}; }

void add_collectives(py::class_<PyCommunicator>& type);

}  // namespace gradwire::python
