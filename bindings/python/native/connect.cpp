// From the keywords of gradwire.init to a communicator.

#include <pybind11/stl.h>

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "communicator.hpp"
#include "errors.hpp"
#include "module.hpp"

namespace gradwire::python {
namespace {

/// Moves the entries of a dict into an option struct. None means unset.
class Keywords {
 public:
  Keywords(const py::object& keywords, std::string prefix) : prefix_(std::move(prefix)) {
    if (!keywords.is_none()) unread_ = as<py::dict>(keywords, "", "a dict").attr("copy")();
  }

  void read(const char* name, std::optional<int>& field) { read_as<int>(name, field, "a 32-bit integer"); }
  void read(const char* name, std::optional<std::string>& field) {
    read_as<std::string>(name, field, "a str");
  }
  void read(const char* name, std::optional<Seconds>& field) { read_as<double>(name, field, "in seconds"); }

  void read(const char* name, bool& field) {
    if (const py::object value = take(name); !value.is_none()) field = as<bool>(value, name, "a bool");
  }

  py::object take(const char* name) { return unread_.attr("pop")(name, py::none()); }

  void refuse_the_rest() const {
    for (const auto& entry : unread_)
      refuse("init: {} has no option {}", prefix_, std::string(py::repr(entry.first)));
  }

 private:
  template <class Value, class Field>
  void read_as(const char* name, std::optional<Field>& field, std::string_view expected) {
    if (const py::object value = take(name); !value.is_none())
      field.emplace(as<Value>(value, name, expected));
  }

  // The message shows no value, which might be the secret.
  template <class Value>
  Value as(const py::object& value, std::string_view name, std::string_view expected) const {
    py::detail::make_caster<Value> caster;
    if (caster.load(value, !std::is_same_v<Value, bool>))
      return py::detail::cast_op<Value>(std::move(caster));
    refuse("init: {}{}{} must be {}, and this {} is not", prefix_, prefix_.empty() || name.empty() ? "" : ".",
           name, expected, Py_TYPE(value.ptr())->tp_name);
  }

  py::dict unread_;
  std::string prefix_;
};

RdmaOptions rdma_from(Keywords keywords) {
  RdmaOptions options;
  keywords.read("hca", options.hca);
  keywords.read("gid_index", options.gid_index);
  keywords.read("traffic_class", options.traffic_class);
  keywords.read("service_level", options.service_level);
  keywords.read("partition_key", options.partition_key);
  keywords.read("retry_timeout", options.retry_timeout);
  keywords.read("near_pci_device", options.near_pci_device);
  keywords.refuse_the_rest();
  return options;
}

GpuOptions gpu_from(Keywords keywords) {
  GpuOptions options;
  keywords.read("backend", options.backend);
  keywords.read("nccl_algorithm", options.nccl_algorithm);
  keywords.read("direct", options.direct);
  keywords.refuse_the_rest();
  return options;
}

std::optional<Role> role_from(Keywords& keywords) {
  std::optional<std::string> name;
  keywords.read("role", name);
  if (!name) return {};
  if (name == "worker") return Role::worker;
  if (name == "server") return Role::server;
  if (name == "evaluator") return Role::evaluator;
  refuse(R"(init: role is "{}"; use "worker", "server" or "evaluator")", *name);
}

decltype(ConnectOptions::allgather) allgather_from(py::object function) {
  if (function.is_none()) return nullptr;
  if (PyCallable_Check(function.ptr()) == 0)
    refuse("init: allgather must be a function, and this {} is not", Py_TYPE(function.ptr())->tp_name);
  return [function = share(std::move(function))](const std::string& own) {
    return with_gil([&] {
      const py::object texts = (*function)(own);
      py::detail::make_caster<std::vector<std::string>> caster;
      if (!caster.load(texts, false))
        refuse("init: allgather must return a list of str, and this {} is not",
               Py_TYPE(texts.ptr())->tp_name);
      return py::detail::cast_op<std::vector<std::string>>(std::move(caster));
    });
  };
}

ConnectOptions options_from(Keywords keywords) {
  ConnectOptions options{.role = role_from(keywords),
                         .allgather = allgather_from(keywords.take("allgather")),
                         .rdma = rdma_from({keywords.take("rdma"), "rdma"}),
                         .gpu = gpu_from({keywords.take("gpu"), "gpu"}),
                         .interrupted = interrupted};
  keywords.read("rank", options.rank);
  keywords.read("size", options.size);
  keywords.read("rendezvous", options.rendezvous);
  keywords.read("job", options.job);
  keywords.read("secret", options.secret);
  keywords.read("transport", options.transport);
  keywords.read("network_interface", options.network_interface);
  keywords.read("host_id", options.host_id);
  keywords.read("peer_timeout", options.peer_timeout);
  keywords.read("join_timeout", options.join_timeout);
  keywords.read("stall_timeout", options.stall_timeout);
  keywords.read("servers", options.servers);
  keywords.read("replicas", options.replicas);
  keywords.read("algorithm", options.algorithm);
  keywords.read("elastic", options.elastic);
  keywords.read("ports", options.ports);
  keywords.read("advertise", options.advertise);
  keywords.refuse_the_rest();
  return options;
}

std::unique_ptr<PyCommunicator> connect(const py::dict& keywords) {
  const ConnectOptions options = options_from({keywords, ""});
  auto world = std::make_unique<PyCommunicator>(without_gil([&] { return Communicator::connect(options); }));
  static std::uint64_t connects = 0;  // the GIL guards it
  world->lineage = ++connects;
  return world;
}

}  // namespace

void bind_connect(py::module_& module) {
  module.def("connect", connect, py::arg("options"), "The native part of gradwire.init.");
}

}  // namespace gradwire::python
