#include "transport/message_channel.hpp"

#include <bit>
#include <random>
#include <utility>

#include "base/fail.hpp"

namespace gradwire {
namespace {

std::string too_long(std::size_t bytes) {
  return fmt::format("a control message has {} bytes; the limit is {}", bytes, max_control_bytes);
}

}  // namespace

Ticket make_ticket() {
  std::random_device random;
  Ticket ticket{};
  for (char& letter : ticket) letter = static_cast<char>('a' + random() % 26);
  return ticket;
}

MessageChannel::MessageChannel(std::unique_ptr<Link> link, Protocol protocol)
    : protocol_(protocol),
      inbox_(std::make_unique_for_overwrite<std::array<char, max_control_bytes>>()),
      incoming_{.bytes = std::as_writable_bytes(std::span(*inbox_))},
      link_(std::move(link)) {}

void MessageChannel::send_bytes(std::string message) {
  if (message.size() > max_control_bytes) throw Error(too_long(message.size()));
  Outgoing& entry = outgoing_.emplace_back(Outgoing{std::move(message)});
  entry.transfer.bytes = std::as_writable_bytes(std::span(entry.bytes));
  entry.transfer.envelope = std::bit_cast<Envelope>(protocol_);
  link_->send(entry.transfer);
  flush();
}

bool MessageChannel::flush() {
  while (!outgoing_.empty()) {
    if (outgoing_.front().transfer.state != Transfer::State::pending) {
      outgoing_.pop_front();
    } else if (!link_->progress()) {
      return false;
    }
  }
  return true;
}

std::optional<std::string_view> MessageChannel::receive_bytes() {
  if (!failure_.empty()) return std::nullopt;
  flush();
  if (incoming_.state == Transfer::State::idle) link_->receive(incoming_);
  while (incoming_.state == Transfer::State::pending) {
    if (!link_->progress()) return std::nullopt;
  }
  failure_ = objection_to_incoming();
  incoming_.state = Transfer::State::idle;
  if (!failure_.empty()) return std::nullopt;
  return std::string_view(inbox_->data(), incoming_.length);
}

std::string MessageChannel::objection_to_incoming() const {
  if (incoming_.state == Transfer::State::failed) return link_->failure();
  const auto theirs = std::bit_cast<Protocol>(incoming_.envelope);
  if (theirs.name != protocol_.name) return "the other end does not speak gradwire's protocol";
  if (theirs.version != protocol_.version) {
    return fmt::format("one end speaks version {} of gradwire's protocol, and the other version {}",
                       theirs.version, protocol_.version);
  }
  return incoming_.state == Transfer::State::too_long ? too_long(incoming_.length) : "";
}

}  // namespace gradwire
