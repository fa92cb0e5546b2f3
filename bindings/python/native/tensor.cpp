// What gradwire/_tensor.py and _context.py are built on.

#include "tensor.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <gradwire/binding/stored_elements.hpp>
#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "arrays.hpp"
#include "errors.hpp"
#include "interpreter.hpp"
#include "memory.hpp"
#include "module.hpp"

namespace gradwire::python {
namespace {

/// As the deleter of a tensor's memory, it keeps the array and tells all views whether they may write.
struct Lender {
  void operator()(const void* /*first*/) { array.reset(); }

  std::shared_ptr<ArrayView> array;
};

template <class... Elements>
Tensor borrow_as_one_of(const Buffer& buffer, const Shape& shape, const std::shared_ptr<const void>& owner) {
  Tensor tensor;
  const auto borrow_as = [&]<class Element>(Element* first) {
    if (dtype_of<Element> == buffer.dtype) tensor = Tensor::borrow(buffer.device, first, shape, owner);
  };
  (borrow_as(static_cast<Elements*>(buffer.data)), ...);
  if (!tensor.defined()) refuse("a Tensor cannot hold {}; convert it to float32", to_string(buffer.dtype));
  return tensor;
}

Tensor borrow(py::handle array, std::string_view what) {
  const auto view = share(ArrayView(array, ArrayView::Access::read, what, current_stream()));
  view->pin();
  return borrow_as_one_of<std::int8_t, std::uint8_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t,
                          float, double>(view->buffer(), Shape(view->shape()),
                                         {view->buffer().data, Lender{view}});
}

Memory memory_of(const Tensor& x) {
  StoredElements stored = stored_elements(x);
  const Lender* const lender = std::get_deleter<Lender>(stored.first);
  return {
      .buffer = {stored.first.get(), static_cast<std::size_t>(x.shape().elements()), x.dtype(), x.device()},
      .shape = {x.shape().begin(), x.shape().end()},
      .owner = stored.first,
      .is_read_only = lender != nullptr && lender->array->is_read_only(),
      .strides = std::move(stored.strides)};
}

/// The host waits for this thread's ops, so that their checks are heard, and `stream` for those of others.
void hand_over(const Tensor& x, std::optional<std::uintptr_t> stream) {
  const Device device = x.device();
  without_gil([&] {
    synchronize();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (stream) const DeviceScope ordered(device, {reinterpret_cast<void*>(*stream)});
  });
}

Device device_or_current(py::handle device, std::string_view what) {
  return device.is_none() ? current_device() : device_from(device, what);
}

// Whatever reads or changes a tensor's gradient keeps the GIL, which is all that guards it.
void bind_handle(py::module_& module) {
  py::class_<Tensor>(module, "TensorHandle", py::is_final(), "What a gradwire.Tensor holds.")
      .def("shape", [](const Tensor& x) { return tuple_of(x.shape()); })
      .def("dtype", [](const Tensor& x) { return to_string(x.dtype()); })
      .def("device", [](const Tensor& x) { return to_string(x.device()); })
      .def("requires_grad", &Tensor::requires_grad)
      .def("set_requires_grad", [](const Tensor& x, bool required) { x.set_requires_grad(required); })
      .def("backward", &Tensor::backward)
      .def("grad",
           [](const Tensor& x) { return x.grad().defined() ? std::optional(x.grad()) : std::nullopt; })
      .def("clear_grad", &Tensor::clear_grad)
      .def("detach", &Tensor::detach)
      .def("to",
           [](const Tensor& x, py::handle device) {
             return without_gil([&, target = device_or_current(device, "to")] { return x.to(target); });
           })
      .def("cast",
           [](const Tensor& x, py::handle dtype) {
             return without_gil([&, target = dtype_from(dtype, "cast")] { return cast(x, target); });
           })
      .def("memory", memory_of)
      .def("hand_over", hand_over);
}

void bind_makers(py::module_& module) {
  module.def("borrow", borrow);
  module.def("zeros", [](const Extents& shape, py::handle dtype, py::handle device) {
    return without_gil([&, type = dtype_from(dtype, "zeros"), place = device_or_current(device, "zeros")] {
      return Tensor::zeros(Shape(shape), type, place);
    });
  });
  module.def("full", [](const Extents& shape, float value, py::handle device) {
    return without_gil(
        [&, place = device_or_current(device, "full")] { return Tensor::full(Shape(shape), value, place); });
  });
  for (const auto& [name, draw] : {std::pair{"uniform", &Tensor::uniform}, {"normal", &Tensor::normal}}) {
    module.def(name, [name = name, draw = draw](const Extents& shape, float a, float b, py::handle device) {
      return without_gil(
          [&, place = device_or_current(device, name)] { return draw(Shape(shape), a, b, place); });
    });
  }
}

struct Scope {
  std::shared_ptr<void> guard;
};

void bind_context(py::module_& module) {
  py::class_<Scope>(module, "Scope", py::is_final(), "A setting of this thread, until it is closed.")
      .def("close", [](Scope& scope) { scope.guard.reset(); });
  module.def("no_grad", [] { return Scope{std::make_shared<NoGrad>()}; });
  module.def("training_mode", [](bool training) { return Scope{std::make_shared<TrainingMode>(training)}; });
  module.def("is_training", is_training);
  module.def("set_seed", set_seed);
  module.def("set_threads", set_threads);
  module.def("set_tf32", set_tf32);
  module.def("set_precision", [](bool bf16) { set_precision(bf16 ? Precision::bf16 : Precision::fp32); });
  module.def("has_bf16", [](py::handle device) {
    return device.is_none() ? has_bf16() : has_bf16(device_from(device, "has_bf16"));
  });
  module.def("synchronize", [] { without_gil([] { synchronize(); }); });
}

}  // namespace

Batch batch_from(const py::dict& fields) {
  Batch batch;
  for (const auto& [name, tensor] : fields) batch.add(name.cast<std::string>(), tensor.cast<Tensor>());
  return batch;
}

py::dict fields_of(const Batch& batch) {
  py::dict fields;
  for (const auto& [name, tensor] : batch.fields()) fields[py::str(name)] = tensor;
  return fields;
}

void bind_tensor(py::module_& module) {
  bind_handle(module);
  bind_makers(module);
  bind_context(module);
}

}  // namespace gradwire::python
