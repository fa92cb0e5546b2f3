#include "collective/call.hpp"

#include <fmt/core.h>

#include <array>
#include <string_view>

namespace gradwire {
namespace {

// A signature may come from a peer, so no value is taken for granted.
template <class Enum, std::size_t Count>
std::string_view name_in(const std::array<std::string_view, Count>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < Count ? names.at(index) : "unknown";
}

constexpr std::array<std::string_view, 13> collective_names{
    "barrier", "allreduce", "reduce_scatter", "allgather", "reduce",    "broadcast", "gather",
    "scatter", "alltoall",  "message",        "allocate",  "duplicate", "split"};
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
      return fmt::format(" ({})", elements);
    default:
      return call.memory == Device::Kind::cpu ? "" : " on a GPU";
  }
}

}  // namespace

std::string Signature::name() const {
  return fmt::format("{} #{}", name_in(collective_names, collective), sequence);
}

std::string Signature::text() const {
  const std::string call = name() + arguments_of(*this);
  if (algorithm == Algorithm::automatic) return call;
  return fmt::format("{} with the {} algorithm", call, name_in(algorithm_names, algorithm));
}

}  // namespace gradwire
