// What gradwire/_data.py is built on.

#include "data.hpp"

#include <array>
#include <memory>
#include <utility>

#include <gradwire/arrays.hpp>
#include <gradwire/click_log.hpp>
#include <gradwire/error.hpp>
#include <gradwire/text.hpp>

#include "module.hpp"
#include "options.hpp"
#include "tensor.hpp"

namespace gradwire::python {
namespace {

class PythonDataset final : public Dataset {
 public:
  explicit PythonDataset(py::object reader) : reader_(share(std::move(reader))) {}

  [[nodiscard]] std::int64_t size() const override {
    return with_gil([&] { return reader_->attr("size")().cast<std::int64_t>(); });
  }

  [[nodiscard]] Batch get(std::span<const std::int64_t> indices) const override {
    return with_gil(
        [&] { return batch_from(reader_->attr("read")(Extents(indices.begin(), indices.end()))); });
  }

 private:
  std::shared_ptr<py::object> reader_;
};

/// pybind11 holds nothing const.
template <class Data>
std::shared_ptr<Data> unconst(const std::shared_ptr<const Data>& data) {
  return std::const_pointer_cast<Data>(data);
}

}  // namespace

py::object to_python(const Preprocessing& steps) {
  using namespace py::literals;
  return make("Preprocessing", "scale"_a = steps.scale, "mean"_a = steps.mean,
              "deviation"_a = steps.deviation);
}

py::tuple to_python(const DataSplits& data) {
  return py::make_tuple(unconst(data.train), unconst(data.test), tuple_of(data.input), data.classes,
                        to_python(data.preprocessing));
}

Validation validation_from(py::handle given) {
  Validation validation;
  std::optional<std::filesystem::path> path;
  Fields(given, "validation")
      .read("path", path)
      .read("fraction", validation.fraction)
      .read("seed", validation.seed);
  validation.path = path.value_or("");
  return validation;
}

void throw_if_interrupted() {
  if (interrupted()) throw Cancelled("interrupted");
}

void bind_data(py::module_& module) {
  py::class_<Dataset, std::shared_ptr<Dataset>>(module, "DatasetHandle", py::is_final(), "A C++ Dataset.")
      .def("size", &Dataset::size)
      .def("get", [](const Dataset& data, const Extents& indices) {
        return fields_of(read_without_gil([&] { return data.get(indices); }));
      });
  py::class_<DataStream, std::shared_ptr<DataStream>>(
      module, "DataStream", py::is_final(),
      "A click log's samples, which can only be read in order. A Trainer's `fit` and `evaluate` take it.")
      .attr("__module__") = "gradwire";

  module.def("python_dataset", [](py::object reader) -> std::shared_ptr<Dataset> {
    return std::make_shared<PythonDataset>(std::move(reader));
  });
  module.def("is_data_unwanted", is_data_unwanted);
  module.def("memory_dataset", [](const py::dict& fields) -> std::shared_ptr<Dataset> {
    return without_gil([samples = batch_from(fields)] { return std::make_shared<MemoryDataset>(samples); });
  });
  module.def("kind_of_data", [](const std::filesystem::path& path) {
    constexpr std::array names{"arrays", "pictures", "text", "tokens", "csv"};
    return names.at(static_cast<std::size_t>(without_gil([&] { return kind_of_data(path); })));
  });
  module.def("split_dataset", [](const std::shared_ptr<Dataset>& samples, py::handle given) {
    const Validation validation = validation_from(given);
    const DataSplits parts =
        without_gil([&] { return split_dataset(samples, validation.fraction, validation.seed); });
    return py::make_tuple(unconst(parts.train), unconst(parts.test));
  });
  module.def("open_dataset", [](const std::filesystem::path& folder, py::handle given) {
    const Validation validation = validation_from(given);
    return to_python(without_gil([&] { return open_dataset(folder, validation); }));
  });
  module.def("open_text", [](const std::filesystem::path& path, std::int64_t length, std::int64_t vocabulary,
                             py::handle validation) {
    const TextOptions options{length, vocabulary, validation_from(validation)};
    return to_python(read_without_gil([&] { return open_text(path, options); }));
  });
  module.def("open_click_log",
             [](const std::filesystem::path& path, const std::optional<std::filesystem::path>& validation,
                std::optional<std::int64_t> numeric_columns) {
               const ClickLog log = without_gil([&] {
                 return open_click_log(path, {{.path = validation.value_or("")}, numeric_columns});
               });
               return py::make_tuple(unconst(log.train), unconst(log.test),
                                     log.format == ClickLog::Format::libsvm ? "libsvm" : "criteo",
                                     log.numeric_columns, log.categorical_columns);
             });
}

}  // namespace gradwire::python
