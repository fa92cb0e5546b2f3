#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <vector>

#include <gradwire/data.hpp>

namespace gradwire::python {

namespace py = pybind11;

using Extents = std::vector<std::int64_t>;

inline py::tuple tuple_of(const Shape& shape) { return py::cast(Extents(shape.begin(), shape.end())); }

/// Python has a batch as a dict of TensorHandles.
Batch batch_from(const py::dict& fields);
py::dict fields_of(const Batch& batch);

}  // namespace gradwire::python
