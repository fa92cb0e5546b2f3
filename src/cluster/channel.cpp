#include "cluster/channel.hpp"

#include <utility>

namespace gradwire {
namespace {

// The version rises with any change to wire.proto, the frames or the schedules that an older build cannot
// follow.
constexpr Protocol control_protocol{.name = {"gradwire control"}, .version = 6};

}  // namespace

Channel::Channel(std::unique_ptr<Link> link) : MessageChannel(std::move(link), control_protocol) {}

wire::Message to_message(const Fault& fault) {
  wire::Message message;
  message.mutable_fault()->set_kind(static_cast<std::uint32_t>(fault.kind));
  message.mutable_fault()->set_rank(fault.rank);
  message.mutable_fault()->set_message(fault.message.substr(0, max_fault_bytes));
  return message;
}

Fault to_fault(const wire::Fault& fault) {
  return {static_cast<Fault::Kind>(fault.kind()), fault.rank(), fault.message()};
}

}  // namespace gradwire
