#pragma once

#include <memory>
#include <mutex>

#include <gradwire/parameter_server.hpp>

#include "interpreter.hpp"

namespace gradwire::python {

/// Python's ParameterClient, which its tables share. Threads take turns at them. The interpreter's exit
/// closes it.
class PyClient {
 public:
  PyClient(const ParameterClient& client, int workers);
  PyClient(const PyClient&) = delete;
  PyClient& operator=(const PyClient&) = delete;
  ~PyClient();

  [[nodiscard]] int workers() const { return workers_; }
  [[nodiscard]] TrafficStats stats() const { return client_.stats(); }

  /// Runs `body(ParameterClient&)` in this thread's turn and without the GIL.
  template <class Body>
  auto call(Body&& body) {
    return without_gil([&] {
      const std::unique_lock turn = take_turn();
      return body(client_);
    });
  }

  void close();

 private:
  std::unique_lock<std::timed_mutex> take_turn();

  ParameterClient client_;
  int workers_;
  std::timed_mutex turn_;
  Birthplace birthplace_;
};

/// Python's DenseTable or SparseTable.
template <class Table>
struct PyTable {
  /// Runs `body(Table&)` as PyClient::call does.
  template <class Body>
  auto call(Body&& body) {
    return client->call([&](ParameterClient&) { return body(table); });
  }

  std::shared_ptr<PyClient> client;
  Table table;
  std::string name;
};

}  // namespace gradwire::python
