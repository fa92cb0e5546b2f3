#pragma once

// Reads Python's dataclasses of options into C++'s structs.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include <gradwire/optimizer.hpp>

#include "errors.hpp"

namespace gradwire::python {

class Fields {
 public:
  /// `what` is a literal that starts the messages.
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

/// Whether `rule` is of this class of gradwire/_optimizers.py.
inline bool is_dense_rule(py::handle rule, const char* name) {
  return py::isinstance(rule, py::module_::import("gradwire._optimizers").attr(name));
}

inline SGD sgd_from(py::handle rule) {
  SGD sgd;
  Fields(rule, "SGD")
      .read("lr", sgd.lr)
      .read("momentum", sgd.momentum)
      .read("weight_decay", sgd.weight_decay)
      .read("nesterov", sgd.nesterov);
  return sgd;
}

inline Optimizer optimizer_from(py::handle rule, std::string_view what) {
  if (is_dense_rule(rule, "SGD")) return sgd_from(rule);
  if (!is_dense_rule(rule, "AdamW"))
    refuse("{}: the optimizer must be gradwire's SGD or AdamW, not {}", what, Py_TYPE(rule.ptr())->tp_name);
  AdamW adamw;
  Fields(rule, "AdamW")
      .read("lr", adamw.lr)
      .read("beta1", adamw.beta1)
      .read("beta2", adamw.beta2)
      .read("eps", adamw.eps)
      .read("weight_decay", adamw.weight_decay);
  return adamw;
}

}  // namespace gradwire::python
