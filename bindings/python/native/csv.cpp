// What gradwire/_csv.py is built on.

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/csv.hpp>

#include "data.hpp"
#include "module.hpp"
#include "options.hpp"
#include "tensor.hpp"

namespace gradwire::python {
namespace {

using namespace py::literals;
using Path = std::filesystem::path;

Column column_from(py::handle given) {
  Column column;
  Fields(given, "Column")
      .read("name", column.name)
      .choose("kind", column.kind, {"number", "text", "ignored"})
      .read("mean", column.mean)
      .read("deviation", column.deviation)
      .read("has_gaps", column.has_gaps)
      .read("categories", column.categories);
  return column;
}

py::object column_of(const Column& column) {
  constexpr std::array kinds{"number", "text", "ignored"};
  return make("Column", "name"_a = column.name, "kind"_a = kinds.at(static_cast<std::size_t>(column.kind)),
              "mean"_a = column.mean, "deviation"_a = column.deviation, "has_gaps"_a = column.has_gaps,
              "categories"_a = py::tuple(py::cast(column.categories)));
}

std::optional<char> character_from(py::handle format, const char* name) {
  std::optional<std::string> text;
  Fields(format, "CsvFormat").read(name, text);
  if (!text) return std::nullopt;
  if (text->size() != 1) refuse("CsvFormat: {} is {:?}, and must be one ASCII character", name, *text);
  return text->front();
}

CsvFormat format_from(py::handle given) {
  CsvFormat format;
  Fields(given, "CsvFormat")
      .read("encoding", format.encoding)
      .read("header_line", format.header_line)
      .read("missing", format.missing);
  format.delimiter = character_from(given, "delimiter");
  format.decimal = character_from(given, "decimal");
  return format;
}

CsvOptions options_from(py::handle given) {
  CsvOptions options;
  Fields(given, "open_csv")
      .read("label", options.label)
      .read("text", options.text)
      .read("numbers", options.numbers)
      .read("ignored", options.ignored);
  options.format = format_from(given.attr("format"));
  options.validation = validation_from(given.attr("validation"));
  if (const py::object columns = given.attr("columns"); !columns.is_none())
    options.columns = columns_from(columns);
  return options;
}

}  // namespace

Columns columns_from(py::handle given) {
  Columns columns;
  for (const py::handle column : given.attr("inputs")) columns.inputs.push_back(column_from(column));
  columns.label = column_from(given.attr("label"));
  Fields(given, "Columns").read("missing", columns.missing);
  return columns;
}

py::object to_python(const Columns& columns) {
  py::list inputs;
  for (const Column& column : columns.inputs) inputs.append(column_of(column));
  return make("Columns", "inputs"_a = py::tuple(inputs), "label"_a = column_of(columns.label),
              "missing"_a = py::tuple(py::cast(columns.missing)));
}

void bind_csv(py::module_& module) {
  module.def("open_csv", [](const std::vector<Path>& paths, py::handle given) {
    const CsvOptions options = options_from(given);
    const CsvSplits data = read_without_gil([&] { return open_csv(paths, options); });
    py::list notes;  // a file's name need not be UTF-8
    for (const std::string& note : data.notes) notes.append(py::bytes(note));
    return py::make_tuple(to_python(data), to_python(data.columns), notes);
  });
  py::class_<CsvReader>(module, "CsvReaderHandle", py::is_final(),
                        "A C++ CsvReader, for one thread at a time.")
      .def("next", [](CsvReader& reader, std::int64_t count) {
        const CsvReader::Rows rows = read_without_gil([&] { return reader.next(count); });
        return py::make_tuple(fields_of(rows.batch), rows.lines);
      });
  module.def("make_csv_reader", [](const Path& file, py::handle columns, py::handle format) {
    return read_without_gil([&file, own_columns = columns_from(columns), own_format = format_from(format)] {
      return std::make_unique<CsvReader>(file, own_columns, own_format);
    });
  });
}

}  // namespace gradwire::python
