#pragma once

// How C++ and the interpreter share threads. Use these in place of pybind11's gil_scoped_release and
// gil_scoped_acquire, which know nothing of Ctrl-C and abort the process if a daemon thread meets the exit.

#include <pybind11/pybind11.h>

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace gradwire::python {

namespace py = pybind11;

namespace detail {

void run_without_gil(const std::function<void()>& body);
void run_with_gil(const std::function<void()>& body);
void run_when_gil_is_held(void (*action)(void*), void* argument) noexcept;

template <class Body>
auto result_through(void (&run)(const std::function<void()>&), Body& body) {
  if constexpr (std::is_void_v<std::invoke_result_t<Body&>>) {
    run(std::ref(body));
  } else {
    std::optional<std::decay_t<std::invoke_result_t<Body&>>> result;
    run([&] { result.emplace(body()); });
    return std::move(*result);
  }
}

}  // namespace detail

/// Releases the GIL around `body`, which may wait or compute. If `interrupted` was true meanwhile, this
/// raises what the signal's handler raised, whatever `body` made of it. Once the interpreter has begun to
/// exit, it ends a daemon thread with SystemExit.
template <class Body>
auto without_gil(Body&& body) {
  return detail::result_through(detail::run_without_gil, body);
}

/// The same for a destructor that joins threads: it throws nothing, and `body` always runs.
void tear_down_without_gil(const std::function<void()>& body) noexcept;

/// Whether this thread, inside `without_gil`, should stop waiting: it has run the handlers of pending signals
/// and one has raised, or the interpreter is exiting. It takes the GIL on the main thread, so ask about ten
/// times a second. Every communicator does so by itself.
bool interrupted();

/// While it lives, `interrupted` turns true only half a second after a handler has raised. A call that looks
/// out for that by itself can so end on all ranks, and leave its communicator alive.
class Grace {
 public:
  Grace();
  Grace(const Grace&) = delete;
  Grace& operator=(const Grace&) = delete;
  ~Grace();

  /// Throws Cancelled if `interrupted` is true, or will be.
  static void throw_if_signalled();
};

/// Calls Python from any thread, which may hold the GIL already. An exception leaves as a PythonError. Throws
/// Cancelled once the interpreter has begun to exit. `body` must not return a Python object.
template <class Body>
auto with_gil(Body&& body) {
  return detail::result_through(detail::run_with_gil, body);
}

/// Gives a py::object, an ArrayView or the like to C++, which may copy and drop it on any thread and under
/// any lock. If the last copy goes without the GIL, the value lasts until a thread next passes through this
/// file.
template <class Value>
std::shared_ptr<Value> share(Value value) {
  return {new Value(std::move(value)), [](Value* shared) {
            detail::run_when_gil_is_held([](void* last) { delete static_cast<Value*>(last); }, shared);
          }};
}

/// Has `action` called, with the GIL, when the interpreter begins to exit.
void at_exit(void (*action)());

/// Whether this thread is in a signal's handler that runs in the middle of a wait.
bool is_inside_wait();

/// Remembers which process made an object. A forked child has none of its parent's threads to join.
class Birthplace {
 public:
  Birthplace();
  [[nodiscard]] bool is_this_process() const;

 private:
  unsigned forks_;
};

}  // namespace gradwire::python
