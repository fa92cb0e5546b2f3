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

constexpr std::array<std::string_view, 8> collective_names{
    "barrier", "allreduce", "reduce_scatter", "allgather", "broadcast", "allocate", "duplicate", "split"};
constexpr std::array<std::string_view, 4> op_names{"sum", "product", "min", "max"};

}  // namespace

std::string Signature::name() const {
  return fmt::format("{} #{}", name_in(collective_names, collective), sequence);
}

std::string Signature::text() const {
  const char* where = memory == Device::Kind::cpu ? "" : " on a GPU";
  switch (collective) {
    case Collective::allreduce:
    case Collective::reduce_scatter:
      return fmt::format("{} ({} of {} {}{})", name(), name_in(op_names, op), count, to_string(dtype), where);
    case Collective::allgather:
      return fmt::format("{} ({} {}{})", name(), count, to_string(dtype), where);
    case Collective::broadcast:
      return fmt::format("{} ({} {}{} from root {})", name(), count, to_string(dtype), where, root);
    default:
      return name() + where;
  }
}

}  // namespace gradwire
