#pragma once

// Other libraries' arrays, seen without a copy.

#include <pybind11/pybind11.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <gradwire/buffer.hpp>

namespace gradwire::python {

namespace py = pybind11;

/// An argument that signatures call an array. It takes any object, so that ArrayView can say what is wrong.
class Array : public py::object {
 public:
  PYBIND11_OBJECT_DEFAULT(Array, py::object, [](PyObject*) { return true; })
};

/// The elements of an object with the buffer protocol or DLPack, or of a DLPack capsule, which it keeps
/// alive. It is made and destroyed with the GIL; see `share`.
class ArrayView {
 public:
  enum class Access : bool { read, write };

  /// No elements.
  ArrayView() = default;

  /// Throws InvalidArgument, starting with `what`, unless the elements are dense, row-major, aligned and of a
  /// DType. The array's library makes a GPU's elements ready on `stream`, or without one on `stream()`.
  ArrayView(py::handle array, Access access, std::string_view what, std::optional<Stream> stream = {});

  /// For a view that outlasts its statement. NumPy and PyTorch then refuse to resize the array, which they
  /// would otherwise do under it. PyTorch does so for good.
  void pin();

  /// Write through it only with Access::write.
  [[nodiscard]] const Buffer& buffer() const { return buffer_; }
  [[nodiscard]] std::vector<std::int64_t> shape() const;
  [[nodiscard]] bool is_read_only() const { return is_read_only_; }
  [[nodiscard]] Stream stream() const { return stream_; }

 private:
  struct Source;
  struct Release {
    void operator()(Source* source) const;
  };

  std::unique_ptr<Source, Release> source_;
  Buffer buffer_;
  Stream stream_;
  bool is_read_only_ = false;
};

/// From a name such as "float32", or from NumPy's or PyTorch's dtype.
DType dtype_from(py::handle dtype, std::string_view what);

/// From "cpu", "cuda" or "cuda:1", or from PyTorch's device.
Device device_from(py::handle device, std::string_view what);

/// From a cudaStream_t as an integer, or from PyTorch's or CuPy's stream. None is the current one.
Stream stream_from(py::handle stream, std::string_view what);

/// From a sequence of integers, none of them negative.
std::vector<std::size_t> sizes_from(py::handle sizes, std::string_view what);

}  // namespace gradwire::python

template <>
struct pybind11::detail::handle_type_name<gradwire::python::Array> {
  static constexpr auto name = const_name("gradwire._types.Array");
};
