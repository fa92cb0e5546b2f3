#include "bindings/nccl/meeting.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "transport/handle.hpp"

namespace gradwire::nccl {
namespace {

constexpr std::uint32_t protocol_version = 1;
// One more displaces the oldest.
constexpr std::size_t max_guests = 16;

template <std::size_t Size>
std::string text_of(const std::array<char, Size>& field) {
  return {field.begin(), std::ranges::find(field, '\0')};
}

[[noreturn]] void fail_to_reach(const Transport& transport, const Handle& handle, std::string_view cause) {
  fail<RemoteError>("cannot reach {} at {} (an address that {} can choose): {}", transport.name(),
                    printable_part(handle), name_of(Setting::network_interface), cause);
}

std::unique_ptr<Link> dial(Transport& transport, const Invitation& invitation) {
  if (text_of(invitation.transport) != transport.name().substr(0, invitation.transport.size())) {
    fail("this rank uses the transport {}, but its peer {}. Set {} alike on all hosts", transport.name(),
         text_of(invitation.transport), name_of(Setting::transport));
  }
  try {
    return transport.connect(text_of(invitation.handle));
  } catch (const Error& error) {
    fail_to_reach(transport, text_of(invitation.handle), error.what());
  }
}

}  // namespace

Host::Host(NetDevice& device)
    : device_(device), listener_(device.transport().listen()), invitation_{.ticket = make_ticket()} {
  const Handle handle = listener_->handle();
  if (handle.size() > invitation_.handle.size()) {
    fail<Error>("the handle for {} has {} bytes; the limit is {}", printable_part(handle), handle.size(),
                invitation_.handle.size());
  }
  if (handle.find('\0') != Handle::npos)
    fail<Error>("the handle of {} has a zero byte, but for NCCL it must be text", device.transport().name());
  handle.copy(invitation_.handle.data(), invitation_.handle.size());
  device.transport().name().copy(invitation_.transport.data(), invitation_.transport.size());
}

// Only the sender makes an error of a failure, since here it may be a stranger's.
std::unique_ptr<Connection> Host::poll() {
  if (std::unique_ptr<Link> link = listener_->accept()) {
    if (guests_.size() == max_guests) guests_.pop_front();
    guests_.emplace_back(std::move(link), Protocol{invitation_.ticket, protocol_version});
  }
  for (Guest& guest : guests_) {
    if (!guest.name && (guest.name = guest.channel.receive_bytes()))
      guest.channel.send_bytes(describe_this_process());
    if (guest.name && guest.channel.flush()) {
      auto connection = std::make_unique<Connection>(device_, guest.channel.release(), *guest.name);
      guests_.clear();
      return connection;
    }
  }
  guests_.remove_if([](const Guest& guest) {
    const std::string& failure = guest.channel.failure();
    if (!failure.empty())
      log(LogLevel::warning, "a connection for NCCL failed while it was set up: {}", failure);
    return !failure.empty();
  });
  return nullptr;
}

Caller::Caller(NetDevice& device, const Invitation& invitation)
    : device_(device),
      handle_(text_of(invitation.handle)),
      channel_(dial(device.transport(), invitation), {invitation.ticket, protocol_version}) {
  channel_.send_bytes(describe_this_process());
}

std::unique_ptr<Connection> Caller::poll() {
  if (!name_) name_ = channel_.receive_bytes();
  if (!channel_.failure().empty()) fail_to_reach(device_.transport(), handle_, channel_.failure());
  if (!name_ || !channel_.flush()) return nullptr;
  return std::make_unique<Connection>(device_, channel_.release(), *name_);
}

}  // namespace gradwire::nccl
