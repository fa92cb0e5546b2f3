#pragma once

#include <memory>

#include <gradwire/parameter_server.hpp>

#include "interpreter.hpp"
#include "turns.hpp"

namespace gradwire::python {

/// A ParameterClient, which its tables share. Threads take turns at them. The interpreter's exit closes it.
class PyClient {
 public:
  explicit PyClient(const ParameterClient& client);
  PyClient(const PyClient&) = delete;
  PyClient& operator=(const PyClient&) = delete;
  ~PyClient();

  [[nodiscard]] TrafficStats traffic() const { return client_.traffic(); }

  /// Runs `body(ParameterClient&)` in this thread's turn and without the GIL.
  template <class Body>
  auto call(Body&& body) {
    const Turn turn(turns_);
    return without_gil([&] { return body(client_); });
  }

  void close();

 private:
  ParameterClient client_;
  Turns turns_{"ParameterClient"};
};

template <class Table>
struct PyTable {
  /// Runs `body(Table&)` as PyClient::call does.
  template <class Body>
  auto call(Body&& body) {
    return client->call([&](ParameterClient&) { return body(table); });
  }

  std::shared_ptr<PyClient> client;
  Table table;
};

}  // namespace gradwire::python
