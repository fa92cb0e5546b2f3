#include "cluster/council/door.hpp"

#include <utility>

#include <gradwire/error.hpp>

#include "base/log.hpp"
#include "cluster/council/steady_listener.hpp"
#include "cluster/rendezvous.hpp"
#include "transport/tcp/tcp_transport.hpp"

namespace gradwire {
namespace {

constexpr std::size_t most_visitors = 64;

}  // namespace

Door::Door(const JobConfig& config, const Handle& own_handle)
    : host_{0, 1, config.identity.job, config.identity.secret},
      patience_(config.peer_timeout),
      rendezvous_(Address::resolve(config.rendezvous).front()),
      listening_(listening_address(config.rendezvous, config.exposure)),
      own_(Address::resolve({HostPort::parse(own_handle).host, config.rendezvous.port}).front()) {}

void Door::progress(Instant now, const wire::Invitation& invitation, Duty duty) {
  const bool leads = duty == Duty::leading;
  if (duty == Duty::shut) {
    front_.reset();
    back_.reset();
    call_.reset();
    next_try_ = now + retry_interval;
  } else if (now >= next_try_) {
    next_try_ = now + retry_interval;
    try_to_listen(listening_, front_);
    const bool is_at_rendezvous =
        front_ && (!listening_.is_unspecified() || own_.text() == rendezvous_.text());
    if (leads && !front_ && !back_ && own_.text() != listening_.text()) {
      try_to_listen(own_, back_);
      if (back_) log(LogLevel::info, "new workers can also join at {}", own_.text());
    }
    if (leads && !is_at_rendezvous && !call_) call(now);
  }
  for (std::optional<Lobby>* lobby : {&front_, &back_}) {
    if (!*lobby) continue;
    (*lobby)->expect(invitation.view().seats().size());
    for (Lobby::Guest& guest : (*lobby)->progress(now)) invite(std::move(guest.channel), invitation, now);
  }
  if (const Handshake::State state = call_ ? call_->progress(now) : Handshake::State::running;
      state != Handshake::State::running) {
    if (state == Handshake::State::accepted) invite(call_->take_channel(), invitation, now);
    call_.reset();
  }
  visitors_.remove_if([&](Visitor& visitor) {
    while (const std::optional<wire::Message> message = visitor.channel->receive()) {
      if (message->has_invitation()) return true;  // another door
    }
    return !visitor.channel->failure().empty() || now >= visitor.deadline;
  });
}

void Door::watch(WaitSet& reasons) {
  if (front_) front_->watch(reasons);
  if (back_) back_->watch(reasons);
  if (call_) call_->watch(reasons);
  for (Visitor& visitor : visitors_) visitor.channel->watch(reasons);
  reasons.wake_at(next_try_);
}

void Door::try_to_listen(const Address& address, std::optional<Lobby>& lobby) const {
  try {
    if (!lobby) lobby.emplace(make_steady(make_tcp_transport(address)->listen()), host_, patience_);
  } catch (const Error&) {  // another process has the port, or another host the address
  }
}

void Door::call(Instant now) {
  try {
    call_.emplace(make_tcp_transport(own_)->connect(rendezvous_.text()), host_, now + patience_, 0,
                  control_context);
  } catch (const Error&) {  // nobody is there, as usual
  }
}

void Door::invite(std::unique_ptr<Channel> channel, const wire::Invitation& invitation, Instant now) {
  wire::Message message;
  *message.mutable_invitation() = invitation;
  channel->send(message);
  if (visitors_.size() >= most_visitors) visitors_.pop_front();
  visitors_.push_back({std::move(channel), now + patience_});
}

}  // namespace gradwire
