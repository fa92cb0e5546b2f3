#include "cluster/channel.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.hpp"

namespace gradwire {
namespace {

struct Stamp {
  std::array<char, 20> protocol{"gradwire control"};
  /// Rises with any change to wire.proto, the frames or the schedules that an older build cannot follow.
  std::uint32_t version = 1;
};

constexpr std::size_t max_fault_bytes = 4096;

}  // namespace

Channel::Channel(std::unique_ptr<Link> link)
    : inbox_(std::make_unique_for_overwrite<std::array<std::byte, max_control_bytes>>()),
      incoming_{.bytes = *inbox_},
      link_(std::move(link)) {}

void Channel::send(const wire::Message& message) {
  if (message.ByteSizeLong() > max_control_bytes) {
    fail<Error>("a control message has {} bytes; the limit is {}", message.ByteSizeLong(), max_control_bytes);
  }
  Outgoing& entry = outgoing_.emplace_back(Outgoing{message.SerializeAsString()});
  entry.transfer.bytes = std::as_writable_bytes(std::span(entry.bytes));
  entry.transfer.envelope = std::bit_cast<Envelope>(Stamp{});
  link_->send(entry.transfer);
  flush();
}

void Channel::send(const Fault& fault) {
  wire::Message message;
  message.mutable_fault()->set_kind(static_cast<std::uint32_t>(fault.kind));
  message.mutable_fault()->set_rank(fault.rank);
  message.mutable_fault()->set_message(fault.message.substr(0, max_fault_bytes));
  send(message);
}

bool Channel::flush() {
  while (!outgoing_.empty()) {
    if (outgoing_.front().transfer.state != Transfer::State::pending) {
      outgoing_.pop_front();
    } else if (!link_->progress()) {
      return false;
    }
  }
  return true;
}

std::optional<wire::Message> Channel::receive() {
  if (!failure_.empty()) return std::nullopt;
  flush();
  if (incoming_.state == Transfer::State::idle) link_->receive(incoming_);
  while (incoming_.state == Transfer::State::pending) {
    if (!link_->progress()) return std::nullopt;
  }
  return parse();
}

std::optional<wire::Message> Channel::parse() {
  const Transfer::State state = std::exchange(incoming_.state, Transfer::State::idle);
  const auto stamp = std::bit_cast<Stamp>(incoming_.envelope);
  wire::Message message;
  if (state == Transfer::State::failed) {
    failure_ = link_->failure();
  } else if (stamp.protocol != Stamp{}.protocol) {
    failure_ = "the other end does not speak gradwire's protocol";
  } else if (stamp.version != Stamp{}.version) {
    failure_ = fmt::format("one end speaks version {} of gradwire's protocol, and the other version {}",
                           stamp.version, Stamp{}.version);
  } else if (state == Transfer::State::too_long) {
    failure_ =
        fmt::format("a control message has {} bytes; the limit is {}", incoming_.length, max_control_bytes);
  } else if (!message.ParseFromArray(inbox_->data(), static_cast<int>(incoming_.length))) {
    failure_ = "a control message is damaged";
  }
  return failure_.empty() ? std::optional(std::move(message)) : std::nullopt;
}

Fault to_fault(const wire::Fault& fault) {
  return {static_cast<Fault::Kind>(fault.kind()), fault.rank(), fault.message()};
}

}  // namespace gradwire
