// What gradwire/_module.py and _bag.py are built on.

#include "modules.hpp"

#include <pybind11/stl/filesystem.h>

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <gradwire/binding/foreign_model.hpp>
#include <gradwire/embedding_bag.hpp>

#include "arrays.hpp"
#include "client.hpp"
#include "interpreter.hpp"
#include "module.hpp"
#include "options.hpp"
#include "tensor.hpp"

namespace gradwire::python {
namespace {

std::shared_ptr<Module> assemble(const py::list& parts) {
  const auto model = std::make_shared<ForeignModel>();
  for (const py::handle entry : parts) {
    const auto [path, part, is_buffer] = entry.cast<std::tuple<std::string, py::object, bool>>();
    if (is_buffer) {
      model->include_buffer(path, part.cast<Tensor>());
    } else if (py::isinstance<Tensor>(part)) {
      model->include(path, part.cast<Tensor>());
    } else {
      model->include(path, part.cast<std::shared_ptr<Module>>());
    }
  }
  return model;
}

py::list pairs_of(const std::vector<NamedTensor>& tensors) {
  py::list pairs;
  for (const auto& [name, tensor] : tensors) pairs.append(py::make_tuple(name, tensor));
  return pairs;
}

void bind_bags(py::module_& module) {
  const auto bag_of = [](Module& model) -> EmbeddingBag& { return dynamic_cast<EmbeddingBag&>(model); };
  module.def("make_bag", [](py::handle options, bool takes_mean) {
    return held(std::make_unique<EmbeddingBag>(sparse_options_from(options, "EmbeddingBag"),
                                               takes_mean ? Pooling::mean : Pooling::sum));
  });
  module.def("pool_weighted", [=](Module& bag, const Tensor& keys, const Tensor& weights) {
    return without_gil([&] { return bag_of(bag)(keys, weights); });
  });
  module.def("use_table", [=](Module& bag, PyTable<SparseTable>& table) {
    table.call([&](const SparseTable& own) { bag_of(bag).use(own); });
  });
  module.def("counts_of_bag",
             [=](Module& bag) { return to_python(without_gil([&] { return bag_of(bag).counts(); })); });
}

}  // namespace

std::shared_ptr<Module> held(std::unique_ptr<Module> model) {
  return {model.release(), [birthplace = Birthplace()](const Module* last) {
            if (birthplace.is_this_process()) tear_down_without_gil([last] { delete last; });
          }};
}

void bind_modules(py::module_& module) {
  using Path = const std::filesystem::path&;
  py::class_<Module, std::shared_ptr<Module>>(module, "ModuleHandle", py::is_final(), "A C++ Module.")
      .def("forward",
           [](const Module& model, const Tensor& x) { return without_gil([&] { return model(x); }); })
      .def("parameters", [](const Module& model) { return pairs_of(model.parameters()); })
      .def("buffers", [](const Module& model) { return pairs_of(model.buffers()); })
      .def("freeze", &Module::freeze)
      .def("unfreeze", &Module::unfreeze)
      .def("move_to", [](Module& model, py::handle device) { model.move_to(device_from(device, "move_to")); })
      .def("save", [](const Module& model, Path file) { without_gil([&] { save_weights(model, file); }); })
      .def("load", [](Module& model, Path file) { without_gil([&] { load_weights(model, file); }); });
  bind_bags(module);
  module.def("assemble", assemble);
}

}  // namespace gradwire::python
