// What gradwire/_predictor.py is built on.

#include <memory>
#include <utility>

#include <gradwire/predictor.hpp>

#include "arrays.hpp"
#include "interpreter.hpp"
#include "module.hpp"
#include "options.hpp"
#include "tensor.hpp"

namespace gradwire::python {
namespace {

std::shared_ptr<Predictor> make_predictor(std::shared_ptr<Module> model, py::handle given) {
  PredictorOptions options;
  Fields(given, "Predictor")
      .choose("precision", options.precision, {"fp32", "bf16"})
      .read("micro_batch", options.micro_batch)
      .read("threads", options.threads)
      .read("tf32", options.tf32);
  if (const py::object device = given.attr("device"); !device.is_none())
    options.device = device_from(device, "Predictor");
  std::unique_ptr<Predictor> made = without_gil([&] { return std::make_unique<Predictor>(*model, options); });
  return {made.release(), [kept = std::move(model)](const Predictor* last) { delete last; }};
}

/// The GIL is taken for each part's Python code, whose ops release it again.
py::dict predict(const Predictor& predictor, const py::dict& fields, py::handle function) {
  const Batch inputs = batch_from(fields);
  const auto run = [&](const Batch& part) {
    return with_gil([&] { return batch_from(function(fields_of(part))); });
  };
  return fields_of(without_gil([&] { return predictor.predict(inputs, run); }));
}

}  // namespace

void bind_predictor(py::module_& module) {
  py::class_<Predictor, std::shared_ptr<Predictor>>(module, "PredictorHandle", py::is_final(),
                                                    "What a gradwire.Predictor holds.")
      .def("predict", predict)
      .def("device", [](const Predictor& self) { return to_string(self.device()); });
  module.def("make_predictor", make_predictor);
}

}  // namespace gradwire::python
