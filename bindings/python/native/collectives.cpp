// The Communicator's collectives and messages, each with its asynchronous twin.

#include <array>
#include <forward_list>
#include <string>
#include <tuple>
#include <vector>

#include "arrays.hpp"
#include "communicator.hpp"
#include "errors.hpp"
#include "work.hpp"

namespace gradwire::python {
namespace {

using Access = ArrayView::Access;
using Any = const py::object&;

/// Turns a call's arguments into C++'s, and holds what those point to.
class Operands {
 public:
  Operands(PyCommunicator& world, const char* call) : world_(world), call_(call) {}

  [[nodiscard]] bool is_this_rank(int rank) const { return world_.get().rank() == rank; }

  /// Before any array, whose library needs to know it.
  Stream on(Any stream) { return stream_ = stream_from(stream, call_); }

  Buffer read(Any array) { return view(array, Access::read); }
  Buffer write(Any array) { return view(array, Access::write); }

  std::span<const std::size_t> counts(Any counts) {
    if (counts.is_none()) return {};
    counts_.push_front(sizes_from(counts, fmt::format("{}: the counts", call_)));
    if (counts_.front().empty()) refuse("{}: there are 0 counts for {} ranks", call_, world_.get().size());
    return counts_.front();
  }

  [[nodiscard]] ReduceOp op(Any name) const {
    constexpr std::array<std::pair<const char*, ReduceOp>, 5> ops{{{"sum", ReduceOp::sum},
                                                                   {"product", ReduceOp::product},
                                                                   {"min", ReduceOp::min},
                                                                   {"max", ReduceOp::max},
                                                                   {"average", ReduceOp::average}}};
    for (const auto& [known, op] : ops) {
      if (PyUnicode_Check(name.ptr()) && PyUnicode_CompareWithASCIIString(name.ptr(), known) == 0) return op;
    }
    refuse(R"({}: the op is {}; use "sum", "product", "min", "max" or "average")", call_,
           std::string(py::repr(name)));
  }

  /// Messages are numbered for each peer and direction.
  void is_message(Access access, int peer) { message_ = {access, peer}; }

  /// See PyCommunicator::forfeit_collective.
  void forfeit() {
    if (!message_) return world_.forfeit_collective();
    try {
      world_.call([&](Communicator& world) {
        const auto [access, peer] = *message_;
        access == Access::read ? world.send(null_buffer(), peer) : world.receive(null_buffer(), peer);
      });
    } catch (const InvalidArgument&) {
      // As intended.
    }
  }

  std::vector<ArrayView> take_arrays() { return std::move(arrays_); }

 private:
  Buffer view(Any array, Access access) {
    return arrays_.emplace_back(array, access, call_, stream_).buffer();
  }

  PyCommunicator& world_;
  const char* call_;
  Stream stream_;
  std::vector<ArrayView> arrays_;
  std::forward_list<std::vector<std::size_t>> counts_;
  std::optional<std::pair<Access, int>> message_;
};

// Each of these gives the arguments of the C++ call of its name.

auto allreduce(Operands& call, const Array& values, Any op, Any stream) {
  const Stream queue = call.on(stream);
  return std::tuple{call.write(values), call.op(op), queue};
}

auto reduce(Operands& call, const Array& values, int root, Any op, Any stream) {
  const Stream queue = call.on(stream);
  return std::tuple{call.is_this_rank(root) ? call.write(values) : call.read(values), root, call.op(op),
                    queue};
}

auto broadcast(Operands& call, const Array& values, int root, Any stream) {
  const Stream queue = call.on(stream);
  return std::tuple{call.is_this_rank(root) ? call.read(values) : call.write(values), root, queue};
}

auto reduce_scatter(Operands& call, const Array& blocks, Any op, Any counts, Any stream) {
  const Stream queue = call.on(stream);
  return std::tuple{Blocks<Buffer>{call.write(blocks), call.counts(counts)}, call.op(op), queue};
}

auto allgather(Operands& call, const Array& blocks, Any counts, Any stream) {
  const Stream queue = call.on(stream);
  return std::tuple{Blocks<Buffer>{call.write(blocks), call.counts(counts)}, queue};
}

auto gather(Operands& call, const Array& part, const Array& blocks, int root, Any counts, Any stream) {
  const Stream queue = call.on(stream);
  Blocks<Buffer> all;
  if (call.is_this_rank(root)) all = {call.write(blocks), call.counts(counts)};
  return std::tuple{call.read(part), all, root, queue};
}

auto scatter(Operands& call, const Array& blocks, const Array& part, int root, Any counts, Any stream) {
  const Stream queue = call.on(stream);
  Blocks<Buffer> all;
  if (call.is_this_rank(root)) all = {call.read(blocks), call.counts(counts)};
  return std::tuple{all, call.write(part), root, queue};
}

auto alltoall(Operands& call, const Array& input, const Array& output, Any input_counts, Any output_counts,
              Any stream) {
  const Stream queue = call.on(stream);
  return std::tuple{Blocks<Buffer>{call.read(input), call.counts(input_counts)},
                    Blocks<Buffer>{call.write(output), call.counts(output_counts)}, queue};
}

auto barrier(Operands& /*call*/) { return std::tuple{}; }

auto send(Operands& call, const Array& values, int peer, Any stream) {
  call.is_message(Access::read, peer);
  const Stream queue = call.on(stream);
  return std::tuple{call.read(values), peer, queue};
}

auto receive(Operands& call, const Array& values, int peer, Any stream) {
  call.is_message(Access::write, peer);
  const Stream queue = call.on(stream);
  return std::tuple{call.write(values), peer, queue};
}

template <class Method, class Translate, class... Given>
auto make_call(PyCommunicator& world, Operands& operands, Method method, Translate translate,
               const Given&... given) {
  PyWork::release_dropped();
  const auto arguments = [&] {
    try {
      return translate(operands, given...);
    } catch (const std::exception&) {
      operands.forfeit();
      throw;
    }
  }();
  return world.call([&](Communicator& communicator) {
    return std::apply([&](const auto&... each) { return (communicator.*method)(each...); }, arguments);
  });
}

template <class Arguments, class... Given, class Blocking, class Starting, class... Parameters>
void add_twins(py::class_<PyCommunicator>& type, const char* name,
               Arguments (*translate)(Operands&, Given...), Blocking blocking, Starting starting,
               const char* doc, const Parameters&... parameters) {
  type.def(
      name,
      [=](PyCommunicator& world, Given... given) {
        Operands operands(world, name);
        make_call(world, operands, blocking, translate, given...);
      },
      parameters..., doc);
  type.def(
      fmt::format("{}_async", name).c_str(),
      [=](PyCommunicator& world, Given... given) {
        Operands operands(world, name);
        Work work = make_call(world, operands, starting, translate, given...);
        return PyWork(std::move(work), operands.take_arrays(),
                      py::cast(world, py::return_value_policy::reference));
      },
      parameters..., fmt::format("Starts `{}`, which carries on in the background.", name).c_str());
}

}  // namespace

void add_collectives(py::class_<PyCommunicator>& type) {
  const py::arg values("values");
  const py::arg blocks("blocks");
  const py::arg part("part");
  const py::arg peer("peer");
  const py::arg_v root("root", 0);
  const py::arg_v op("op", "sum");
  const py::arg_v counts("counts", py::none());
  const py::arg_v stream("stream", py::none());
  const py::kw_only keywords;

  add_twins(type, "allreduce", allreduce, &Communicator::allreduce, &Communicator::allreduce_async,
            "Leaves the reduction over all ranks in `values`, with the same bits on every rank.\n\n"
            R"(The op is "sum", "product", "min", "max" or "average".)",
            values, op, keywords, stream);
  add_twins(type, "reduce", reduce, &Communicator::reduce, &Communicator::reduce_async,
            "Leaves the reduction in the root's `values`. Those of the other ranks stay as they are.", values,
            root, op, keywords, stream);
  add_twins(type, "broadcast", broadcast, &Communicator::broadcast, &Communicator::broadcast_async,
            "Copies the root's `values` to all ranks.", values, root, keywords, stream);
  add_twins(type, "reduce_scatter", reduce_scatter, &Communicator::reduce_scatter,
            &Communicator::reduce_scatter_async,
            "Leaves the reduction of this rank's block in its place. The other blocks are unspecified.\n\n"
            "There is a block for each rank. They are equal, unless `counts` gives the elements of each.",
            blocks, op, keywords, counts, stream);
  add_twins(type, "allgather", allgather, &Communicator::allgather, &Communicator::allgather_async,
            "This rank's block is its input. Fills in the others.\n\n"
            "There is a block for each rank. They are equal, unless `counts` gives the elements of each.",
            blocks, keywords, counts, stream);
  add_twins(type, "gather", gather, &Communicator::gather, &Communicator::gather_async,
            "Copies each rank's `part` to its block of the root's `blocks`.\n\n"
            "On other ranks, `blocks` and `counts` are ignored and may be None.",
            part, blocks, root, keywords, counts, stream);
  add_twins(type, "scatter", scatter, &Communicator::scatter, &Communicator::scatter_async,
            "The reverse of `gather`.", blocks, part, root, keywords, counts, stream);
  add_twins(type, "alltoall", alltoall, &Communicator::alltoall, &Communicator::alltoall_async,
            "Block j of rank i's `input` becomes block i of rank j's `output`.\n\n"
            "The two must not overlap. Either all ranks give counts or none does.",
            py::arg("input"), py::arg("output"), keywords, py::arg("input_counts") = py::none(),
            py::arg("output_counts") = py::none(), stream);
  add_twins(type, "barrier", barrier, &Communicator::barrier, &Communicator::barrier_async,
            "Returns when all ranks have called it.");
  add_twins(type, "send", send, &Communicator::send, &Communicator::send_async,
            "Meets the peer's next `receive` from this rank.\n\n"
            "It may wait for that, so two ranks that exchange messages start one call asynchronously.",
            values, peer, keywords, stream);
  add_twins(type, "receive", receive, &Communicator::receive, &Communicator::receive_async,
            "Fills `values` from the peer's next `send` to this rank, of the same size and dtype.", values,
            peer, keywords, stream);
}

}  // namespace gradwire::python
