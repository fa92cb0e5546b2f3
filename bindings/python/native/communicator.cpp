#include "communicator.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <gradwire/binding/alias.hpp>

#include "arrays.hpp"
#include "errors.hpp"
#include "memory.hpp"
#include "module.hpp"
#include "options.hpp"
#include "work.hpp"

namespace gradwire::python {
namespace {

// The GIL guards it.
auto& living = *new std::vector<PyCommunicator*>;

// With the GIL, so that none is destroyed meanwhile. Closing waits for no thread that could want it.
void close_all() {
  for (PyCommunicator* world : living) world->get().close();
}

Memory layout_from(const py::object& shape, const py::object& dtype, const py::object& device) {
  Memory memory{.buffer = {nullptr, 1, dtype_from(dtype, "allocate"), device_from(device, "allocate")}};
  auto bytes = static_cast<std::int64_t>(size_of(memory.buffer.dtype));
  const bool is_scalar = !py::isinstance<py::iterable>(shape);
  for (const std::size_t extent :
       sizes_from(is_scalar ? py::make_tuple(shape) : shape, "allocate: the shape")) {
    if (__builtin_mul_overflow(bytes, std::max<std::size_t>(extent, 1), &bytes))
      refuse("allocate: the shape {} does not fit in memory", std::string(py::repr(shape)));
    memory.shape.push_back(static_cast<std::int64_t>(extent));
    memory.buffer.count *= extent;
  }
  return memory;
}

Memory allocate(PyCommunicator& world, const py::object& shape, const py::object& dtype,
                const py::object& device) {
  Memory memory;
  try {
    memory = layout_from(shape, dtype, device);
  } catch (const std::exception&) {
    world.forfeit_collective();
    throw;
  }
  Buffer& buffer = memory.buffer;
  const auto owner = std::make_shared<RegisteredMemory>(world.call([&](Communicator& communicator) {
    return communicator.allocate(buffer.count * size_of(buffer.dtype), buffer.device);
  }));
  buffer.data = owner->buffer<std::uint8_t>().data;
  memory.owner = owner;
  return memory;
}

// `world = world.shrink()` inside a `with` block does not change whose block it is.
py::object newest_era_of(PyCommunicator& world) {
  PyCommunicator* newest = &world;
  for (PyCommunicator* other : living) {
    if (world.lineage != 0 && other->lineage == world.lineage) newest = other;
  }
  return py::cast(newest, py::return_value_policy::reference);
}

void leave_block(PyCommunicator& world, const py::object& /*kind*/, const py::object& exception,
                 const py::object& /*traceback*/) {
  const py::object kept_alive = newest_era_of(world);
  auto& newest = kept_alive.cast<PyCommunicator&>();
  if (world.lineage != 0 && PyErr_GivenExceptionMatches(exception.ptr(), PyExc_Exception) != 0)
    newest.abort(summary_of(exception));
  newest.close();
  world.close();
}

std::unique_ptr<PyCommunicator> next_era(PyCommunicator& world, Communicator (Communicator::*regroup)()) {
  auto next =
      std::make_unique<PyCommunicator>(world.call([&](Communicator& own) { return (own.*regroup)(); }));
  next->lineage = world.lineage;
  return next;
}

void add_facts(py::class_<PyCommunicator>& type) {
  type.def_property_readonly(
          "rank", [](PyCommunicator& self) { return self.get().rank(); },
          "This worker's number, from 0. In another role it is -1.")
      .def_property_readonly(
          "size", [](PyCommunicator& self) { return self.get().size(); }, "The number of workers.")
      .def_property_readonly(
          "role",
          [](PyCommunicator& self) {
            const Role role = self.get().role();
            if (role == Role::evaluator) return "evaluator";
            return role == Role::server ? "server" : "worker";
          },
          R"("worker", "server" or "evaluator". Only workers make calls.)")
      .def_property_readonly(
          "servers", [](PyCommunicator& self) { return self.get().servers(); },
          "The number of parameter servers in the job.")
      .def_property_readonly(
          "transport", [](PyCommunicator& self) { return self.get().transport(); },
          R"(What carries payloads: "shm", "tcp", "shm+verbs" and so on, or "none" for a single rank.)")
      .def(
          "transport_of",
          [](PyCommunicator& self, const py::object& device) {
            const Device parsed = device_from(device, "transport_of");
            return self.get().transport(parsed);
          },
          py::arg("device"), R"(The same for a GPU that a call has used, such as "nccl" or "pinned/tcp".)")
      .def(
          "describe", [](PyCommunicator& self, int rank) { return decode(self.get().describe(rank)); },
          py::arg("rank"), "A rank as messages name it, with its host and process.")
      .def(
          "traffic", [](PyCommunicator& self) { return to_python(self.get().traffic()); },
          "The payload bytes that have been sent, received and staged.")
      .def("__repr__", [](PyCommunicator& self) {
        if (self.get().role() == Role::server) return std::string("<gradwire.Communicator of a server>");
        if (self.get().role() == Role::evaluator)
          return std::string("<gradwire.Communicator of an evaluator>");
        return fmt::format("<gradwire.Communicator, rank {} of {}>", self.get().rank(), self.get().size());
      });
}

void add_eras(py::class_<PyCommunicator>& type) {
  type.def(
          "shrink", [](PyCommunicator& self) { return next_era(self, &Communicator::shrink); },
          "The job's next era, without the workers that were lost or have left. They keep their order.\n\n"
          "All that remain call it, once, on the communicator of all workers, which is then dead with its "
          "duplicates. After any error, this process is out of the job.")
      .def(
          "grow", [](PyCommunicator& self) { return next_era(self, &Communicator::grow); },
          "Like `shrink`, and the newcomers that wait in their own `grow` get the last ranks.")
      .def_property_readonly(
          "newcomers", [](PyCommunicator& self) { return self.get().newcomers(); },
          "On rank 0, the number of newcomers that wait.")
      .def_property_readonly(
          "is_newcomer", [](PyCommunicator& self) { return self.get().is_newcomer(); },
          "Whether an elastic `init` has found the job running. Such a process is alone until it calls "
          "`grow`.")
      .def_property_readonly(
          "era", [](PyCommunicator& self) { return self.get().era(); }, "How often the job has regrouped.");
}

void add_life_cycle(py::class_<PyCommunicator>& type) {
  type.def(
          "duplicate",
          [](PyCommunicator& self) {
            return std::make_unique<PyCommunicator>(
                self.call([](Communicator& own) { return own.duplicate(); }));
          },
          "The same ranks with a call order of their own. All ranks call it together.")
      .def(
          "split",
          [](PyCommunicator& self, int color, int key) {
            return std::make_unique<PyCommunicator>(
                self.call([&](Communicator& own) { return own.split(color, key); }));
          },
          py::arg("color"), py::arg("key") = 0,
          "The ranks that pass the same `color`, in the order of `key`. All ranks call it together.")
      .def(
          "abort", &PyCommunicator::abort, py::arg("reason"),
          "Gives up on the whole job. Calls here raise Cancelled, and on other ranks PeerLost with `reason`.")
      .def("close", &PyCommunicator::close,
           "Leaves without waiting for any peer. Calls in flight raise Cancelled.")
      .def(
          "__enter__", [](PyCommunicator& self) -> PyCommunicator& { return self; },
          py::return_value_policy::reference)
      .def("__exit__", leave_block, py::arg("kind"), py::arg("exception"), py::arg("traceback"),
           py::pos_only());
}

}  // namespace

PyCommunicator::PyCommunicator(Communicator communicator)
    : communicator_(std::make_shared<Communicator>(std::move(communicator))) {
  living.push_back(this);
}

PyCommunicator::~PyCommunicator() {
  std::erase(living, this);
  close();
}

bool PyCommunicator::follow(const Communicator& newer) {
  if (newer.era() <= get().era()) return false;
  std::shared_ptr<Communicator> old =
      std::exchange(communicator_, std::make_shared<Communicator>(alias_of(newer)));
  if (abort_reason_) get().abort(*abort_reason_);
  if (is_closed_) close();
  tear_down_without_gil([&] { old.reset(); });
  return true;
}

void PyCommunicator::forfeit_collective() {
  try {
    call([](Communicator& communicator) { communicator.allreduce(null_buffer()); });
  } catch (const InvalidArgument&) {
    // As intended.
  }
}

void PyCommunicator::abort(std::string_view reason) {
  get().abort(reason);
  if (!abort_reason_) abort_reason_ = reason;
}

void PyCommunicator::close() {
  is_closed_ = true;
  tear_down_without_gil([current = communicator_] { current->close(); });
  PyWork::release_dropped();
}

void bind_communicator(py::module_& module) {
  py::class_<PyCommunicator> type(
      module, "Communicator", py::is_final(),
      "The workers of a job, and the collectives among them. `gradwire.init` makes one.\n\n"
      "All ranks make the same calls in the same order. Calls work in place, on C-contiguous arrays with the "
      "buffer protocol or DLPack. One on a GPU starts after the work that is queued on `stream`.");
  type.attr("__module__") = "gradwire";
  add_facts(type);
  add_collectives(type);
  type.def("allocate", allocate, py::arg("shape"), py::arg("dtype") = "float32", py::arg("device") = "cpu",
           "Zeroed memory that peers and adapters reach without a copy. All ranks call it together.");
  add_eras(type);
  add_life_cycle(type);
  at_exit(close_all);
}

}  // namespace gradwire::python
