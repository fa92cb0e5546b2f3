#pragma once

// gradwire's own memory, shown to other libraries without a copy.

#include <pybind11/pybind11.h>
#include <pybind11/typing.h>

#include <cstdint>
#include <memory>
#include <vector>

#include <gradwire/buffer.hpp>

namespace gradwire::python {

namespace py = pybind11;

/// Elements without gaps. Its Python class has the buffer protocol and DLPack, so another class gets
/// them by making a Memory and passing the call on.
struct Memory {
  Buffer buffer;
  std::vector<std::int64_t> shape;
  /// Held while another library sees the elements, and let go on any thread.
  std::shared_ptr<const void> owner;
  bool is_read_only = false;
  /// In elements, for another order than row-major.
  std::vector<std::int64_t> strides;

  /// `__dlpack__`, with the keywords of that protocol. It does not wait for a GPU: the caller has.
  [[nodiscard]] py::capsule dlpack(const py::kwargs& options) const;
  /// `__dlpack_device__`.
  [[nodiscard]] py::typing::Tuple<int, int> dlpack_device() const;
  /// For `def_buffer`. Throws for a GPU's memory and for bfloat16.
  [[nodiscard]] py::buffer_info buffer_info() const;
};

}  // namespace gradwire::python
