#include "work.hpp"

#include <utility>

#include "errors.hpp"
#include "interpreter.hpp"
#include "module.hpp"

namespace gradwire::python {

struct PyWork::Call {
  void release_arrays_if_done() {
    // Moved out first, since releasing may run Python, and that may come here again.
    if (work.done()) std::exchange(arrays, {});
  }

  /// Before the Work, so that they outlast it.
  std::vector<ArrayView> arrays;
  Work work;
};

namespace {

// The GIL guards it. It is never destroyed, since the interpreter would have gone by then.
auto& dropped = *new std::vector<std::unique_ptr<PyWork::Call>>;

bool has_ended(const std::unique_ptr<PyWork::Call>& call) { return call->work.done(); }

}  // namespace

PyWork::PyWork(Work work, std::vector<ArrayView> arrays, py::object maker)
    : call_(new Call{std::move(arrays), std::move(work)}), maker_(std::move(maker)) {
  for (ArrayView& array : call_->arrays) array.pin();
  release_dropped();
}

PyWork::PyWork(PyWork&&) noexcept = default;

PyWork::~PyWork() {
  if (call_ && !has_ended(call_)) dropped.push_back(std::move(call_));
}

bool PyWork::done() const {
  const bool done = call_->work.done();
  if (done) call_->release_arrays_if_done();
  return done;
}

void PyWork::wait() {
  // Giving up the GIL can cost milliseconds, until another thread gives it back.
  if (done()) return call_->work.wait();
  if (is_inside_wait()) refuse("wait: a signal's handler cannot wait inside the wait that it interrupted");
  try {
    without_gil([&] { call_->work.wait(); });
  } catch (const std::exception&) {
    call_->release_arrays_if_done();
    throw;
  }
  call_->release_arrays_if_done();
}

void PyWork::release_dropped() {
  if (dropped.empty()) return;
  std::vector<std::unique_ptr<Call>> ended;
  for (std::unique_ptr<Call>& call : dropped) {
    if (has_ended(call)) ended.push_back(std::move(call));
  }
  std::erase(dropped, nullptr);
}

void bind_work(py::module_& module) {
  py::class_<PyWork>(
      module, "Work", py::is_final(),
      "An asynchronous call. Its arrays belong to it until `wait` returns or `done` is true.\n\n"
      "If the Work is dropped, the call goes on and keeps them alive.")
      .def("done", &PyWork::done, "Whether the call has ended, well or not. Never blocks.")
      .def(
          "wait", &PyWork::wait,
          "Blocks until the call has ended, and raises its error. Any threads may wait, any number of times.")
      .attr("__module__") = "gradwire";
}

}  // namespace gradwire::python
