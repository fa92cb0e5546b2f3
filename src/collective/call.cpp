#include "collective/call.hpp"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include "cluster/group.hpp"

namespace gradwire {
namespace {

// A signature may come from a peer, so no value is taken for granted.
template <class Enum, std::size_t Count>
std::string_view name_in(const std::array<std::string_view, Count>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < Count ? names.at(index) : "unknown";
}

constexpr std::array<std::string_view, 15> collective_names{
    "barrier",  "allreduce", "reduce_scatter", "allgather", "reduce", "broadcast", "gather", "scatter",
    "alltoall", "message",   "allocate",       "duplicate", "split",  "send",      "receive"};
constexpr std::array<std::string_view, 5> op_names{"sum", "product", "min", "max", "average"};

std::string elements_of(const Signature& call) {
  const std::string_view dtype = to_string(call.dtype);
  if (call.cut == 0) return fmt::format("{} {}", call.count, dtype);
  if (call.cut != Signature::pairwise)
    return fmt::format("{} {} in uneven blocks, whose counts hash to {:08x}", call.count, dtype, call.cut);
  return fmt::format("{}{}", dtype, call.collective == Collective::alltoall ? " with counts" : "");
}

std::string arguments_of(const Signature& call) {
  const std::string elements = elements_of(call) + (call.memory == Device::Kind::cpu ? "" : " on a GPU");
  const std::string_view op = name_in(op_names, call.op);
  switch (call.collective) {
    case Collective::allreduce:
    case Collective::reduce_scatter:
      return fmt::format(" ({} of {})", op, elements);
    case Collective::reduce:
      return fmt::format(" ({} of {} to root {})", op, elements, call.root);
    case Collective::gather:
      return fmt::format(" ({} to root {})", elements, call.root);
    case Collective::broadcast:
    case Collective::scatter:
      return fmt::format(" ({} from root {})", elements, call.root);
    case Collective::allgather:
    case Collective::alltoall:
    case Collective::message:
    case Collective::send:
    case Collective::receive:
      return fmt::format(" ({})", elements);
    default:
      return call.memory == Device::Kind::cpu ? "" : " on a GPU";
  }
}

}  // namespace

std::string Signature::name() const {
  std::string call = fmt::format("{} #{}", name_in(collective_names, collective), sequence);
  if (collective != Collective::send && collective != Collective::receive) return call;
  return fmt::format("{} {} rank {}", call, collective == Collective::send ? "to" : "from", root);
}

Signature Signature::as_made_by(int rank, const Group& group) const {
  if (collective != Collective::message) return *this;
  Signature end = *this;
  end.collective = rank == root ? Collective::send : Collective::receive;
  end.root = static_cast<std::uint16_t>(group.job_rank(1 - rank));
  return end;
}

std::string Signature::text() const {
  std::string call = name() + arguments_of(*this);
  if (algorithm == Algorithm::automatic) return call;
  return fmt::format("{} with the {} algorithm", call, name_in(algorithm_names, algorithm));
}

}  // namespace gradwire
