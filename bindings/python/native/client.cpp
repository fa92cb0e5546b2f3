// What gradwire/_client.py is built on.

#include "client.hpp"

#include <pybind11/stl/filesystem.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "communicator.hpp"
#include "module.hpp"
#include "options.hpp"
#include "work.hpp"

namespace gradwire::python {
namespace {

using Access = ArrayView::Access;
using Dense = PyTable<DenseTable>;
using Sparse = PyTable<SparseTable>;

// The GIL guards it.
auto& living = *new std::vector<std::weak_ptr<PyClient>>;

void close_all() {
  for (const std::weak_ptr<PyClient>& each : std::exchange(living, {})) {
    if (const std::shared_ptr<PyClient> client = each.lock()) client->close();
  }
}

std::shared_ptr<PyClient> make_client(PyCommunicator& world) {
  auto client =
      std::make_shared<PyClient>(world.call([](Communicator& own) { return ParameterClient(own); }));
  std::erase_if(living, std::mem_fn(&std::weak_ptr<PyClient>::expired));
  living.push_back(client);
  return client;
}

/// Makes the call that `given`, a _Request, describes. Returns a Work, or None if it is to block.
template <class Table, class... Keys>
py::object request(PyTable<Table>& self, py::handle given, Keys... keys) {
  PyWork::release_dropped();
  const auto call = given.attr("call").cast<std::string>();
  const Stream stream = stream_from(given.attr("stream"), call);
  const UpdateOptions update = update_options_from(given, call);
  std::vector<ArrayView> arrays;
  const auto view = [&](const char* name, Access access) {
    return arrays.emplace_back(given.attr(name), access, call, stream).buffer();
  };
  const Buffer gradients = call != "pull" ? view("gradients", Access::read) : Buffer{};
  const Buffer values = call.ends_with("pull") ? view("values", Access::write) : Buffer{};

  Work work = self.call([&](Table& table) {
    if (call == "push") return table.push(keys..., gradients, update, stream);
    if (call == "pull") return table.pull(keys..., values, stream);
    if (call == "stage") return table.stage(keys..., gradients, stream);
    return table.push_pull(keys..., gradients, values, update, stream);
  });
  if (given.attr("blocks").cast<bool>()) {
    without_gil([&] { work.wait(); });
    return py::none();
  }
  // A sparse table has read its gradients by now.
  if (sizeof...(keys) > 0 && call != "pull") arrays.erase(arrays.begin());
  return py::cast(PyWork(std::move(work), std::move(arrays), py::cast(self.client)));
}

template <class Table>
void commit(PyTable<Table>& self, py::handle given) {
  self.call([update = update_options_from(given, "commit")](Table& table) { table.commit(update); });
}

void bind_tables(py::module_& module) {
  using Path = const std::filesystem::path&;
  py::class_<Dense>(module, "DenseHandle", py::is_final(), "What a gradwire.DenseTable holds.")
      .def("size", [](const Dense& self) { return self.table.size(); })
      .def("request", [](Dense& self, py::handle given) { return request(self, given); })
      .def("commit", commit<DenseTable>);
  py::class_<Sparse>(module, "SparseHandle", py::is_final(), "What a gradwire.SparseTable holds.")
      .def("request",
           [](Sparse& self, py::handle given, py::handle keys) {
             const ArrayView view(keys, Access::read, "keys");
             const Buffer& all = view.buffer();
             if (all.dtype != DType::uint64 || !all.device.is_cpu())
               refuse("keys must be uint64, on the CPU");
             return request(self, given, std::span(static_cast<const std::uint64_t*>(all.data), all.count));
           })
      .def("commit", commit<SparseTable>)
      .def("steps", [](Sparse& self) { return self.call(std::mem_fn(&SparseTable::steps)); })
      .def("counts", [](Sparse& self) { return to_python(self.call(std::mem_fn(&SparseTable::counts))); })
      .def("save",
           [](Sparse& self, Path folder) { self.call([&](SparseTable& table) { table.save(folder); }); })
      .def("load",
           [](Sparse& self, Path folder) { self.call([&](SparseTable& table) { table.load(folder); }); });
}

Dense make_dense(const std::shared_ptr<PyClient>& client, const std::string& name, py::handle weights,
                 py::handle rule, py::handle given_stream) {
  const Stream stream = stream_from(given_stream, "dense");
  const ArrayView view(weights, Access::read, "dense", stream);
  const Optimizer optimizer = optimizer_from(rule, "dense");
  return {client, client->call([&](ParameterClient& own) {
            return own.dense(name, view.buffer(), optimizer, stream);
          })};
}

Sparse make_sparse(const std::shared_ptr<PyClient>& client, const std::string& name, py::handle given) {
  const SparseOptions options = sparse_options_from(given, "sparse");
  return {client, client->call([&](ParameterClient& own) { return own.sparse(name, options); })};
}

}  // namespace

PyClient::PyClient(const ParameterClient& client) : client_(client) {}

PyClient::~PyClient() {
  tear_down_without_gil([&] { client_.close(); });
}

void PyClient::close() {
  if (!turns_.are_of_this_process()) return;
  call(std::mem_fn(&ParameterClient::close));
  PyWork::release_dropped();
}

void bind_client(py::module_& module) {
  bind_tables(module);
  py::class_<PyClient, std::shared_ptr<PyClient>>(module, "ClientHandle", py::is_final(),
                                                  "What a gradwire.ParameterClient holds.")
      .def("dense", make_dense)
      .def("sparse", make_sparse)
      .def("traffic", [](const PyClient& self) { return to_python(self.traffic()); })
      .def("close", &PyClient::close);
  module.def("make_client", make_client);
  module.def("serve", [](PyCommunicator& world) { return world.call(serve); });
  at_exit(close_all);
}

}  // namespace gradwire::python
