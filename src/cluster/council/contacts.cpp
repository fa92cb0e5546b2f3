#include "cluster/council/contacts.hpp"

#include <algorithm>
#include <utility>

#include <gradwire/error.hpp>

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr int pulses_a_timeout = 8;
constexpr Duration first_pause = 2ms;

bool has_ended(Presence presence) { return presence == Presence::gone || presence == Presence::exited; }

}  // namespace

Contacts::Contacts(Surroundings surroundings, const Identity& self, Duration timeout, Instant now)
    : self_{self.rank, most_seats, self.job, self.secret},
      timeout_(timeout),
      own_handle_(surroundings.listener->handle()),
      surroundings_(std::move(surroundings)),
      lobby_(std::move(surroundings_.listener), self_, timeout),
      next_pulse_(now) {}

void Contacts::seek(SeatId id, const Handle& handle, Instant now, Duration delay) {
  Contact& contact = contacts_.try_emplace(id, Contact{.last_answer = now}).first->second;
  if (contact.handle.empty()) {
    contact.handle = handle;
    contact.next_attempt = now + delay;
  } else if (contact.pause == Duration{}) {
    contact.next_attempt = std::min(contact.next_attempt, now + delay);
  }
}

void Contacts::forget_all_but(const std::function<bool(SeatId)>& has_seat) {
  std::erase_if(contacts_,
                [&](const auto& entry) { return !has_seat(entry.first) && entry.second.channels.empty(); });
  for (auto& [id, contact] : contacts_) {
    if (!has_seat(id)) contact.handle.clear();
  }
}

std::vector<Contacts::Letter> Contacts::progress(Instant now, const std::vector<wire::Message>& greeting) {
  const Duration interval = timeout_ / pulses_a_timeout;
  // If this process was itself stopped, the others may have been too, and their silence proves nothing.
  if (const Duration overslept = now - next_pulse_; overslept > interval) {
    for (auto& entry : contacts_) entry.second.last_answer += overslept;
  }
  const bool pulse_is_due = now >= next_pulse_;
  if (pulse_is_due) next_pulse_ = now + interval;

  for (auto& [hello, channel] : lobby_.progress(now)) {
    Contact& contact = contacts_.try_emplace(hello.rank(), Contact{.last_answer = now}).first->second;
    if (contact.presence != Presence::exited) attach(contact, std::move(channel), now, greeting);
  }
  std::vector<Letter> letters;
  for (auto& [id, contact] : contacts_) {
    dial(id, contact, now, greeting);
    listen_to(id, contact, now, letters);
    if (contact.presence != Presence::silent && !has_ended(contact.presence) &&
        now - contact.last_answer >= timeout_) {
      contact.presence = Presence::silent;
      contact.channels.clear();  // after an outage, a new one is quicker than TCP's next try
    }
    if (pulse_is_due) send_pulse(contact, now);
  }
  return letters;
}

void Contacts::watch(WaitSet& reasons) {
  lobby_.watch(reasons);
  reasons.wake_at(next_pulse_);
  for (auto& [id, contact] : contacts_) {
    for (const std::unique_ptr<Channel>& channel : contact.channels) channel->watch(reasons);
    if (contact.attempt) {
      contact.attempt->watch(reasons);
    } else if (wants_channel(contact)) {
      reasons.wake_at(contact.next_attempt);
    }
    if (contact.presence <= Presence::present) reasons.wake_at(contact.last_answer + timeout_);
  }
}

void Contacts::send_to_all(const wire::Message& message, SeatId last) {
  for (const bool is_last : {false, true}) {
    for (auto& [id, contact] : contacts_) {
      if ((id == last) != is_last) continue;
      for (const std::unique_ptr<Channel>& channel : contact.channels) channel->send(message);
    }
  }
}

Presence Contacts::presence(SeatId id) const {
  const auto found = contacts_.find(id);
  return found == contacts_.end() ? Presence::unknown : found->second.presence;
}

bool Contacts::has_answered_since(SeatId id, Instant instant) const {
  const auto found = contacts_.find(id);
  return found != contacts_.end() && found->second.heard_us_at > instant;
}

bool Contacts::has_said_goodbye(SeatId id) const {
  const auto found = contacts_.find(id);
  return found != contacts_.end() && found->second.has_said_goodbye;
}

bool Contacts::wants_channel(const Contact& contact) {
  return contact.channels.empty() && !contact.handle.empty() && !has_ended(contact.presence);
}

void Contacts::attach(Contact& contact, std::unique_ptr<Channel> channel, Instant now,
                      const std::vector<wire::Message>& greeting) {
  for (const wire::Message& message : greeting) channel->send(message);
  contact.channels.push_back(std::move(channel));
  contact.pause = {};
  send_pulse(contact, now);
}

void Contacts::dial(SeatId id, Contact& contact, Instant now, const std::vector<wire::Message>& greeting) {
  if (!contact.attempt && (!wants_channel(contact) || now < contact.next_attempt)) return;
  bool is_refused = false;
  try {
    if (!contact.attempt)
      contact.attempt.emplace(surroundings_.dial(contact.handle), self_, now + timeout_ / 2, id,
                              control_context);
    const Handshake::State state = contact.attempt->progress(now);
    if (state == Handshake::State::running) return;
    if (state == Handshake::State::accepted) {
      attach(contact, contact.attempt->take_channel(), now, greeting);
      return contact.attempt.reset();
    }
    is_refused = state == Handshake::State::refused || contact.attempt->failure() == surroundings_.refusal;
  } catch (const Error& error) {
    is_refused = error.what() == surroundings_.refusal;
  }
  contact.attempt.reset();
  contact.pause =
      std::clamp(2 * contact.pause, first_pause, std::max(first_pause, timeout_ / pulses_a_timeout));
  contact.next_attempt = now + contact.pause;
  if (!is_refused || !wants_channel(contact)) return;
  // Nobody is left out for silence before the timeout, so within half of it the process has still counted on
  // us, and its channel has carried all that it said.
  const bool was_in_touch = contact.heard_us_at && now - *contact.heard_us_at < timeout_ / 2;
  contact.presence = was_in_touch ? Presence::exited : Presence::gone;
}

void Contacts::listen_to(SeatId id, Contact& contact, Instant now, std::vector<Letter>& letters) {
  for (const std::unique_ptr<Channel>& channel : contact.channels) {
    while (std::optional<wire::Message> message = channel->receive()) {
      if (message->has_pulse()) {
        hear(contact, message->pulse(), now);
      } else if (message->has_goodbye()) {
        contact.presence = Presence::exited;
        contact.has_said_goodbye = true;
      } else {
        letters.push_back({id, std::move(*message)});
      }
    }
  }
  contact.channels.remove_if([&](const std::unique_ptr<Channel>& channel) {
    return !channel->failure().empty() || contact.presence == Presence::exited;
  });
  if (contact.channels.empty() && contact.pause == Duration{} && contact.presence == Presence::present)
    contact.next_attempt = now;
}

void Contacts::hear(Contact& contact, const wire::Pulse& pulse, Instant now) {
  contact.its_clock = std::max(contact.its_clock, pulse.clock());
  if (const Instant sent{Duration{pulse.echo()}}; pulse.echo() > 0 && contact.heard_us_at < sent) {
    contact.heard_us_at = sent;
    contact.last_answer = now;
    if (contact.presence != Presence::exited) contact.presence = Presence::present;
  }
  if (pulse.wants_echo()) send_pulse(contact, now, false);
}

void Contacts::send_pulse(Contact& contact, Instant now, bool may_ask) {
  wire::Message message;
  wire::Pulse& pulse = *message.mutable_pulse();
  pulse.set_clock(now.time_since_epoch().count());
  pulse.set_echo(contact.its_clock);
  pulse.set_wants_echo(may_ask && contact.presence != Presence::present);
  for (const std::unique_ptr<Channel>& channel : contact.channels) channel->send(message);
}

}  // namespace gradwire
