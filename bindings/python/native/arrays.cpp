#include "arrays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <span>
#include <string>

#include "elements.hpp"
#include "errors.hpp"

namespace gradwire::python {
namespace {

static_assert(std::is_same_v<Py_ssize_t, std::int64_t>);

/// An array as either protocol describes it.
struct Layout {
  void* data = nullptr;
  Device device;
  dlpack::Type type{};
  std::span<const std::int64_t> shape;
  /// Null if it is dense and row-major.
  const std::int64_t* strides = nullptr;
  /// The stride between neighbours in memory.
  std::int64_t unit = 1;
  bool is_read_only = false;
};

/// A function of gradwire/_arrays.py, which knows other libraries' ways.
py::object helper(const char* name) {
  static py::handle module;
  if (!module) module = py::module_::import("gradwire._arrays").release();
  return module.attr(name);
}

std::string repr_of(py::handle object) { return py::repr(object); }

[[noreturn]] void refuse_type(std::string_view what, std::string_view name) {
  std::vector<std::string_view> known;
  known.reserve(element_types.size());
  for (const ElementType& type : element_types) known.push_back(to_string(type.dtype));
  refuse("{}: the dtype is {}, and not one of {}. To move it as bytes, view it as uint8", what, name,
         fmt::join(known, ", "));
}

std::string name_of(dlpack::Type type) {
  const std::string size =
      fmt::format(type.lanes == 1 ? fmt::runtime("{}") : fmt::runtime("{}x{}"), type.bits, type.lanes);
  switch (type.number) {
    case dlpack::Number::integer:
      return "int" + size;
    case dlpack::Number::natural:
      return "uint" + size;
    case dlpack::Number::floating:
      return "float" + size;
    case dlpack::Number::complex:
      return "complex" + size;
    case dlpack::Number::boolean:
      return "bool";
    default:
      return fmt::format("DLPack's type {} of {} bits", static_cast<int>(type.number), size);
  }
}

DType dtype_of(dlpack::Type type, std::string_view what) {
  const auto* const found = std::ranges::find(element_types, type, &ElementType::in_dlpack);
  if (found == element_types.end()) refuse_type(what, name_of(type));
  return found->dtype;
}

dlpack::Number number_of(const Py_buffer& view, std::string_view what) {
  const std::string_view format = view.format != nullptr ? view.format : "B";
  const std::string_view code = format.substr(std::min(format.find_first_not_of("@=^<>!"), format.size()));
  if (view.itemsize > 1 && (format.starts_with('>') || format.starts_with('!')))
    refuse("{}: the array is big-endian. Convert it, with astype(a.dtype.newbyteorder())", what);
  const auto is_among = [&](std::string_view codes) {
    return code.size() == 1 && codes.find(code) != std::string_view::npos;
  };
  if (is_among("efd")) return dlpack::Number::floating;
  if (is_among("bhilqn")) return dlpack::Number::integer;
  if (is_among("BHILQNc")) return dlpack::Number::natural;
  if (code == "?") return dlpack::Number::boolean;
  if (code == "Zf" || code == "Zd") return dlpack::Number::complex;
  refuse_type(what, fmt::format("that of the format \"{}\"", format));
}

Device device_of(const dlpack::Tensor& tensor, std::string_view what) {
  switch (tensor.device_kind) {
    case dlpack::DeviceKind::cpu:
    case dlpack::DeviceKind::pinned_host:
      return Device::cpu();
    case dlpack::DeviceKind::cuda:
    case dlpack::DeviceKind::cuda_managed:
      return Device::cuda(tensor.device_index);
  }
  refuse("{}: the array is on DLPack's device type {}, which is neither the CPU nor CUDA", what,
         static_cast<int>(tensor.device_kind));
}

Layout layout_of(const dlpack::Tensor& tensor, std::string_view what) {
  if (tensor.dimensions < 0) refuse("{}: the array claims {} dimensions", what, tensor.dimensions);
  return {
      .data = tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
      .device = device_of(tensor, what),
      .type = tensor.type,
      .shape = {tensor.shape, static_cast<std::size_t>(tensor.dimensions)},
      .strides = tensor.strides};
}

std::size_t count_of(const Layout& layout, std::string_view what) {
  if (std::ranges::count(layout.shape, 0) > 0) return 0;
  std::int64_t dense_stride = layout.unit;
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    const std::int64_t extent = layout.shape[axis];
    if (layout.strides != nullptr && extent != 1 && layout.strides[axis] != dense_stride) {
      refuse(
          "{}: the array is not C-contiguous: its shape is ({}) and its strides are ({}). Make it so, with "
          "numpy.ascontiguousarray(a) or tensor.contiguous()",
          what, fmt::join(layout.shape, ", "),
          fmt::join(std::span(layout.strides, layout.shape.size()), ", "));
    }
    if (extent < 0 || __builtin_mul_overflow(dense_stride, extent, &dense_stride))
      refuse("{}: no array has the shape ({})", what, fmt::join(layout.shape, ", "));
  }
  return static_cast<std::size_t>(dense_stride / layout.unit);
}

template <class Managed>
Managed* consume(py::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), Managed::capsule_name) == 0) return nullptr;
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::capsule_name));
  PyCapsule_SetName(capsule.ptr(), Managed::used_capsule_name);
  return managed;
}

}  // namespace

/// Holds one of a buffer and the two kinds of DLPack tensor.
struct ArrayView::Source {
  bool take_buffer(std::string_view what) {
    if (PyObject_CheckBuffer(array.ptr()) == 0) return false;
    if (std::string_view(Py_TYPE(array.ptr())->tp_name) == "MaskedArray")
      refuse("{}: the array's mask would be ignored. Pass a.data or a.filled()", what);
    dlpack::Number number = dlpack::Number::bfloat;
    if (get_buffer(PyBUF_RECORDS_RO)) {
      number = number_of(view, what);
    } else if (!helper("is_bfloat16")(array).cast<bool>() || !get_buffer(PyBUF_STRIDES)) {
      return false;
    }
    layout = {.data = view.buf,
              .type = {number, static_cast<std::uint8_t>(8 * view.itemsize)},
              .shape = {view.shape, static_cast<std::size_t>(view.ndim)},
              .strides = view.strides,
              .unit = view.itemsize,
              .is_read_only = view.readonly != 0};
    return true;
  }

  bool get_buffer(int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view, flags) == 0) return true;
    PyErr_Clear();  // DLPack is tried next
    view = {};
    return false;
  }

  void take_capsule(py::handle capsule, std::string_view what) {
    legacy = consume<dlpack::Legacy>(capsule);
    versioned = consume<dlpack::Versioned>(capsule);
    if (legacy == nullptr && versioned == nullptr)
      refuse("{}: {} is not a DLPack capsule, or has been used already", what, repr_of(capsule));
    if (versioned != nullptr && versioned->major != 1)
      refuse("{}: the array speaks DLPack {}, and gradwire DLPack 1", what, versioned->major);
    layout = layout_of(legacy != nullptr ? legacy->tensor : versioned->tensor, what);
    // What is written to a copy would be lost.
    constexpr std::uint64_t unwritable = dlpack::Versioned::read_only | dlpack::Versioned::copied;
    layout.is_read_only = versioned != nullptr && (versioned->flags & unwritable) != 0;
  }

  py::object array;
  Layout layout;
  Py_buffer view{};
  dlpack::Legacy* legacy = nullptr;
  dlpack::Versioned* versioned = nullptr;
  py::object pin;
};

void ArrayView::Release::operator()(Source* source) const {
  const py::error_scope exception_in_flight;  // a deleter may run Python
  PyBuffer_Release(&source->view);
  if (source->legacy != nullptr && source->legacy->deleter != nullptr)
    source->legacy->deleter(source->legacy);
  if (source->versioned != nullptr && source->versioned->deleter != nullptr)
    source->versioned->deleter(source->versioned);
  delete source;
}

ArrayView::ArrayView(py::handle array, Access access, std::string_view what, std::optional<Stream> stream)
    : source_(new Source{.array = py::reinterpret_borrow<py::object>(array)}),
      stream_(stream ? *stream : current_stream()) {
  if (PyCapsule_CheckExact(array.ptr())) {
    source_->take_capsule(array, what);
  } else if (!source_->take_buffer(what)) {
    const auto handle = reinterpret_cast<std::uintptr_t>(stream_.handle);
    source_->take_capsule(helper("capsule_of")(array, access == Access::write, handle, what), what);
  }
  const Layout& layout = source_->layout;
  const DType dtype = dtype_of(layout.type, what);
  buffer_ = {layout.data, count_of(layout, what), dtype, layout.device};
  is_read_only_ = layout.is_read_only;
  if (is_read_only_ && access == Access::write)
    refuse("{}: the array is read-only, and the call writes to it. Pass a copy", what);
  if (buffer_.count == 0) {
    buffer_.data = nullptr;  // which is aligned, as an empty array need not be
  } else if (buffer_.data == nullptr) {
    refuse("{}: the array has {} elements, but no memory", what, buffer_.count);
  } else if (reinterpret_cast<std::uintptr_t>(buffer_.data) % size_of(dtype) != 0) {
    refuse("{}: the array is not aligned for {}. Pass a copy", what, to_string(dtype));
  }
}

void ArrayView::pin() {
  if (source_ && !PyCapsule_CheckExact(source_->array.ptr())) source_->pin = helper("pin")(source_->array);
}

std::vector<std::int64_t> ArrayView::shape() const {
  if (!source_) return {0};
  return {source_->layout.shape.begin(), source_->layout.shape.end()};
}

DType dtype_from(py::handle dtype, std::string_view what) {
  const auto name = helper("dtype_name")(dtype).cast<std::string>();
  for (const ElementType& type : element_types) {
    if (to_string(type.dtype) == name) return type.dtype;
  }
  refuse_type(what, name);
}

Device device_from(py::handle device, std::string_view what) {
  const std::string name = py::str(device);
  if (name == "cpu") return Device::cpu();
  if (name == "cuda") return current_device().is_cpu() ? Device::cuda() : current_device();
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    int index = -1;
    const char* const end = name.data() + name.size();
    if (std::from_chars(name.data() + prefix.size(), end, index).ptr == end && index >= 0)
      return Device::cuda(index);
  }
  refuse(R"({}: the device is {}; use "cpu", "cuda" or the like of "cuda:1")", what, repr_of(device));
}

Stream stream_from(py::handle stream, std::string_view what) {
  if (stream.is_none()) return current_stream();
  return {PyLong_AsVoidPtr(helper("stream_handle")(stream, what).ptr())};
}

std::vector<std::size_t> sizes_from(py::handle sizes, std::string_view what) {
  const py::list checked = helper("sizes")(sizes, what);
  std::vector<std::size_t> result;
  result.reserve(checked.size());
  for (const py::handle size : checked) result.push_back(size.cast<std::size_t>());
  return result;
}

}  // namespace gradwire::python
