#pragma once

#include <gradwire/communicator.hpp>

#include "interpreter.hpp"
#include "turns.hpp"

namespace gradwire::python {

/// Python's Communicator. Any thread may use it: they take turns to start calls. The interpreter's exit
/// closes it.
class PyCommunicator {
 public:
  explicit PyCommunicator(Communicator communicator);
  PyCommunicator(const PyCommunicator&) = delete;
  PyCommunicator& operator=(const PyCommunicator&) = delete;
  ~PyCommunicator();

  /// For what starts no call, such as `rank` and `abort`.
  [[nodiscard]] Communicator& get() { return communicator_; }

  /// Runs `body(Communicator&)` in this thread's turn and without the GIL.
  template <class Body>
  auto call(Body&& body) {
    const Turn turn(turns_);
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
  Turns turns_{"communicator", [this] { communicator_.abort("interrupted"); }};
};

/// A buffer that every call refuses.
inline Buffer null_buffer() { return {nullptr, 1, DType::uint8}; }

void add_collectives(py::class_<PyCommunicator>& type);

}  // namespace gradwire::python
