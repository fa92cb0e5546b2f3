#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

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

  /// For what starts no call, such as `rank` and `abort`. It is good until the GIL is released.
  [[nodiscard]] Communicator& get() { return *communicator_; }

  /// Runs `body(Communicator&)` in this thread's turn and without the GIL.
  template <class Body>
  auto call(Body&& body) {
    const Turn turn(turns_);
    const std::shared_ptr<Communicator> current = communicator_;
    return without_gil([&] { return body(*current); });
  }

  /// With the GIL: from now on it stands for `newer`, if that is of a later era. Returns whether it is.
  /// An `abort` or `close` that came in between holds for that too.
  bool follow(const Communicator& newer);

  /// For a collective whose arguments were refused before C++ saw them. It still takes its number, so that
  /// this rank's next call cannot pass for it with ranks that did make it.
  void forfeit_collective();

  void abort(std::string_view reason);
  void close();

  /// Which call of `init` it stems from, through `shrink` and `grow`. Zero if `split` or `duplicate` made it.
  std::uint64_t lineage = 0;

 private:
  // The GIL guards these three.
  std::shared_ptr<Communicator> communicator_;
  std::optional<std::string> abort_reason_;
  bool is_closed_ = false;

  Turns turns_{"communicator", [this] { with_gil([&] { abort("interrupted"); }); }};
};

/// A buffer that every call refuses.
inline Buffer null_buffer() { return {nullptr, 1, DType::uint8}; }

void add_collectives(py::class_<PyCommunicator>& type);

}  // namespace gradwire::python
