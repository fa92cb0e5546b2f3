#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl/filesystem.h>

#include <utility>

#include <gradwire/binding/data_wait.hpp>
#include <gradwire/columns.hpp>
#include <gradwire/pictures.hpp>
#include <gradwire/splits.hpp>

#include "interpreter.hpp"

namespace gradwire::python {

/// An object of one of the package's classes.
template <class... Keywords>
py::object make(const char* name, Keywords&&... keywords) {
  return py::module_::import("gradwire").attr(name)(std::forward<Keywords>(keywords)...);
}

py::object to_python(const Preprocessing& steps);
py::object to_python(const Columns& columns);

/// The arguments of `splits_of` in gradwire/_data.py.
py::tuple to_python(const DataSplits& data);

Columns columns_from(py::handle given);
Validation validation_from(py::handle given);
PictureSettings picture_settings_from(py::handle given);

void throw_if_interrupted();

/// `without_gil` for reading that may take long. Ctrl-C ends it.
template <class Body>
auto read_without_gil(const Body& body) {
  const DataWaitScope scope(throw_if_interrupted);
  return without_gil(body);
}

}  // namespace gradwire::python
