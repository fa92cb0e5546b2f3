#pragma once

// Between Python's classes of options and results, and C++'s structs.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include <gradwire/parameter_server.hpp>

#include "errors.hpp"

namespace gradwire::python {

class Fields {
 public:
  /// `what` starts the messages.
  Fields(py::handle object, std::string_view what) : object_(object), what_(what) {}

  template <class Value>
  const Fields& read(const char* name, Value& value) const {
    const py::object field = object_.attr(name);
    py::detail::make_caster<Value> caster;
    // Converting would make an integer of a NumPy float, and a bool of any number.
    if (!caster.load(field, std::is_floating_point_v<Value>))
      refuse("{}: {} cannot be {}", what_, name, std::string(py::repr(field)));
    value = py::detail::cast_op<Value>(std::move(caster));
    return *this;
  }

  /// `names` are those of the enumerators, in their order.
  template <class Enum>
  const Fields& choose(const char* name, Enum& value, std::initializer_list<const char*> names) const {
    const py::object field = object_.attr(name);
    py::list known;
    for (const char* const candidate : names) known.append(candidate);
    if (!known.contains(field)) {
      refuse("{}: {} is {}, and must be one of {}", what_, name, std::string(py::repr(field)),
             std::string(py::repr(known)));
    }
    value = static_cast<Enum>(known.attr("index")(field).cast<int>());
    return *this;
  }

 private:
  py::handle object_;
  std::string_view what_;
};

/// A class of gradwire/_results.py, whose fields are in C++'s order.
template <class... Values>
py::object result(const char* name, const Values&... values) {
  return py::module_::import("gradwire._results").attr(name)(values...);
}

Optimizer optimizer_from(py::handle rule, std::string_view what);
SparseOptions sparse_options_from(py::handle given, std::string_view what);
UpdateOptions update_options_from(py::handle given, std::string_view what);

py::object to_python(const TrafficStats& stats);
py::object to_python(const SparseCounts& counts);

}  // namespace gradwire::python
