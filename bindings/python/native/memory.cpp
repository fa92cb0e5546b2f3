#include "memory.hpp"

#include <algorithm>
#include <string>

#include "elements.hpp"
#include "errors.hpp"
#include "module.hpp"

namespace gradwire::python {
namespace {

const ElementType& element_type(DType dtype) {
  return *std::ranges::find(element_types, dtype, &ElementType::dtype);
}

dlpack::DeviceKind kind_of(Device device) {
  return device.is_cpu() ? dlpack::DeviceKind::cpu : dlpack::DeviceKind::cuda;
}

std::vector<std::int64_t> strides_of(const Memory& memory, std::int64_t unit) {
  std::vector<std::int64_t> strides = memory.strides;
  for (std::int64_t& stride : strides) stride *= unit;
  if (!strides.empty()) return strides;
  strides.resize(memory.shape.size());
  for (std::size_t axis = strides.size(); axis-- > 0; unit *= memory.shape[axis]) strides[axis] = unit;
  return strides;
}

template <class Managed>
struct Export {
  Memory memory;
  std::vector<std::int64_t> strides;
  Managed managed{};
};

template <class Managed>
py::capsule capsule_of(const Memory& memory) {
  auto held = std::make_unique<Export<Managed>>(Export<Managed>{memory, strides_of(memory, 1)});
  Managed& managed = held->managed;
  managed.tensor = {.data = memory.buffer.data,
                    .device_kind = kind_of(memory.buffer.device),
                    .device_index = memory.buffer.device.index,
                    .dimensions = static_cast<std::int32_t>(memory.shape.size()),
                    .type = element_type(memory.buffer.dtype).in_dlpack,
                    .shape = held->memory.shape.data(),
                    .strides = held->strides.data()};
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>)
    managed.flags = memory.is_read_only ? Managed::read_only : 0;
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->context); };
  // A consumer renames the capsule, and then calls the deleter itself.
  py::capsule capsule(&managed, Managed::capsule_name, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Managed::capsule_name) == 0) return;
    auto* const unused = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::capsule_name));
    unused->deleter(unused);
  });
  managed.context = held.release();
  return capsule;
}

py::tuple shape_of(const Memory& memory) {
  py::list shape;
  for (const std::int64_t extent : memory.shape) shape.append(extent);
  return shape;
}

}  // namespace

py::capsule Memory::dlpack(const py::kwargs& options) const {
  const auto option = [&](const char* name) { return options.attr("get")(name); };
  if (py::bool_(option("copy"))) throw py::buffer_error("gradwire shares its memory, and makes no copy");
  if (const py::object device = option("dl_device"); !device.is_none() && !device.equal(dlpack_device()))
    throw py::buffer_error("the memory is on " + to_string(buffer.device) + ", and stays there");
  const py::object version = option("max_version");
  if (!version.is_none() && py::tuple(version)[0].cast<int>() >= 1)
    return capsule_of<dlpack::Versioned>(*this);
  if (is_read_only) throw py::buffer_error("the memory is read-only, which only DLPack 1 can say");
  return capsule_of<dlpack::Legacy>(*this);
}

py::typing::Tuple<int, int> Memory::dlpack_device() const {
  return py::make_tuple(static_cast<int>(kind_of(buffer.device)), buffer.device.index);
}

py::buffer_info Memory::buffer_info() const {
  if (!buffer.device.is_cpu())
    throw py::buffer_error("the memory is on " + to_string(buffer.device) + "; use from_dlpack");
  const char* const format = element_type(buffer.dtype).format;
  if (format == nullptr) throw py::buffer_error("the buffer protocol has no bfloat16; use from_dlpack");
  const auto item = static_cast<std::int64_t>(size_of(buffer.dtype));
  return {buffer.data, item, format, std::ssize(shape), shape, strides_of(*this, item), is_read_only};
}

void bind_memory(py::module_& module) {
  py::class_<Memory>(module, "RegisteredMemory", py::buffer_protocol(), py::is_final(),
                     "Memory that collectives move without a copy, from `Communicator.allocate`.\n\n"
                     "numpy.asarray(memory) and torch.from_dlpack(memory) see it without a copy, and keep it "
                     "alive.")
      .def_buffer(&Memory::buffer_info)
      .def_property_readonly("shape", shape_of, "The extent of each axis.")
      .def_property_readonly(
          "dtype", [](const Memory& self) { return to_string(self.buffer.dtype); },
          R"(The elements' type, such as "float32".)")
      .def_property_readonly(
          "device", [](const Memory& self) { return to_string(self.buffer.device); },
          R"("cpu", or the like of "cuda:0".)")
      // Without it, NumPy would wrap a GPU's memory in an array of one object.
      .def(
          "__array__",
          [](const py::object& self, const py::object& dtype, const py::object& copy) {
            static_cast<void>(self.cast<const Memory&>().buffer_info());
            return py::module_::import("numpy").attr(py::bool_(copy) ? "array" : "asarray")(self, dtype);
          },
          py::arg("dtype") = py::none(), py::arg("copy") = py::none())
      .def("__dlpack__", &Memory::dlpack)
      .def("__dlpack_device__", &Memory::dlpack_device)
      .def("__repr__",
           [](const Memory& self) {
             return py::str("<gradwire.RegisteredMemory {} {} on {}>")
                 .format(shape_of(self), to_string(self.buffer.dtype), to_string(self.buffer.device));
           })
      .attr("__module__") = "gradwire";
}

}  // namespace gradwire::python
