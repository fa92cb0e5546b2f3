#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <vector>

#include <gradwire/communicator.hpp>

#include "arrays.hpp"

namespace gradwire::python {

/// Python's Work. If it is dropped early the call goes on, and its arrays are kept until it has ended: a
/// destructor that waited could deadlock wherever the garbage collector runs.
class PyWork {
 public:
  /// `maker` is the object that would cancel the call if it were collected.
  PyWork(Work work, std::vector<ArrayView> arrays, py::object maker);
  PyWork(PyWork&&) noexcept;
  ~PyWork();

  [[nodiscard]] bool done() const;
  void wait();

  /// Lets go of the arrays of dropped calls that have ended.
  static void release_dropped();

  struct Call;

 private:
  std::unique_ptr<Call> call_;
  py::object maker_;
};

}  // namespace gradwire::python
