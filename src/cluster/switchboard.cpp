#include "cluster/switchboard.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "transport/handle.hpp"

namespace gradwire {
namespace {

constexpr int max_retries = 5;
constexpr Duration prompt_failure = std::chrono::milliseconds(500);

}  // namespace

Switchboard::Switchboard(std::vector<Carrier>& carriers, const Roster& roster, Identity self,
                         Duration patience)
    : carriers_(carriers), roster_(roster), self_(std::move(self)), patience_(patience) {
  self_.secret += roster.session;
  for (Carrier& carrier : carriers) lobbies_.emplace_back(std::move(carrier.listener), self_, patience);
}

void Switchboard::request(std::uint64_t context, int peer) {
  const auto is_the_same = [&](const Attempt& attempt) {
    return attempt.outcome.context == context && attempt.outcome.peer == peer &&
           attempt.outcome.leg.link() == 0;
  };
  if (!dials(context, self_.rank, peer) || std::ranges::any_of(attempts_, is_the_same)) return;
  // Finding that a fabric drops packets takes seconds, so it is done once.
  const auto detour = detours_.find(peer);
  start({context, peer, detour == detours_.end() ? 0 : detour->second}, carriers_.size());
}

void Switchboard::redial(std::uint64_t context, int peer, std::uint64_t link, std::size_t first,
                         std::size_t end) {
  Outcome wanted{context, peer, first};
  wanted.leg.set_link(link);
  start(std::move(wanted), end);
}

void Switchboard::call(std::uint64_t context, int peer, const wire::Leg& leg) {
  start({.context = context, .peer = peer, .leg = leg}, carriers_.size());
}

void Switchboard::start(Outcome wanted, std::size_t end) {
  Attempt& attempt = attempts_.emplace_back();
  attempt.outcome = std::move(wanted);
  attempt.outcome.was_dialled = true;
  attempt.end = end;
}

void Switchboard::seek(int peer) {
  request(dials(control_context, self_.rank, peer) ? control_context : knock_context, peer);
}

std::vector<Switchboard::Outcome> Switchboard::progress(Instant now) {
  std::vector<Outcome> outcomes;
  for (std::size_t carrier = 0; carrier < lobbies_.size(); ++carrier) {
    for (auto& [hello, channel] : lobbies_[carrier].progress(now)) {
      if (hello.size() != self_.size || hello.rank() < 0 || hello.rank() >= self_.size) continue;
      if (hello.leg().kind() < wire::Leg::ALARM && !dials(hello.context(), hello.rank(), self_.rank))
        continue;
      outcomes.push_back({hello.context(), hello.rank(), carrier, std::move(channel), "", hello.leg()});
    }
  }
  attempts_.remove_if([&](Attempt& attempt) {
    if (!advance(attempt, now)) return false;
    const Outcome& outcome = outcomes.emplace_back(std::move(attempt.outcome));
    if (outcome.channel && !outcome.obstacles.empty() && outcome.leg.link() == 0)
      detours_[outcome.peer] = outcome.carrier;
    return true;
  });
  return outcomes;
}

void Switchboard::watch(WaitSet& reasons) {
  for (Lobby& lobby : lobbies_) lobby.watch(reasons);
  for (Attempt& attempt : attempts_) {
    if (attempt.handshake) {
      attempt.handshake->watch(reasons);
    } else {
      reasons.wake_now();
    }
  }
}

bool Switchboard::dials(std::uint64_t context, int rank, int peer) const {
  if (owner_of(context) != context) return is_sender(context, rank, peer);
  return roster_.is_server(rank) == roster_.is_server(peer) ? rank > peer : roster_.is_server(peer);
}

bool Switchboard::has_carrier_after(int peer, std::size_t carrier) const {
  return std::ranges::any_of(std::span(carriers_).subspan(carrier + 1), [&](const Carrier& later) {
    return roster_.handle_between(self_.rank, peer, later.transport->name()) != nullptr;
  });
}

// Tries the carriers in turn. Returns whether the attempt has ended, well or not.
bool Switchboard::advance(Attempt& attempt, Instant now) {
  Outcome& outcome = attempt.outcome;
  std::optional<Handshake>& handshake = attempt.handshake;
  for (; outcome.carrier < attempt.end; ++outcome.carrier, handshake.reset()) {
    const Handle* handle = handle_for(outcome);
    if (handle == nullptr) continue;
    Transport& transport = *carriers_[outcome.carrier].transport;
    std::string obstacle;
    try {
      if (!handshake) {
        attempt.dialled_at = now;
        if (outcome.leg.kind() == wire::Leg::PAYLOADS) outcome.leg.set_serial(++serial_);
        handshake.emplace(transport.connect(*handle), self_, now + patience_, outcome.peer, outcome.context,
                          outcome.leg);
      }
      const Handshake::State state = handshake->progress(now);
      if (state == Handshake::State::accepted) outcome.channel = handshake->take_channel();
      if (state == Handshake::State::running || outcome.channel) return outcome.channel != nullptr;
      obstacle = handshake->failure();
    } catch (const Error& error) {
      obstacle = error.what();
    }
    if (deserves_retry(attempt, now)) {
      ++attempt.retries;
      handshake.reset();
      return false;
    }
    outcome.obstacles += fmt::format("{}{} at {}: {}", outcome.obstacles.empty() ? "" : "; ",
                                     transport.name(), printable_part(*handle), obstacle);
  }
  return true;
}

// A connection can be reset while it is being made. Nobody waits between the tries, so a dead peer, which
// refuses them all, is still known at once.
bool Switchboard::deserves_retry(const Attempt& attempt, Instant now) const {
  const Outcome& outcome = attempt.outcome;
  return owner_of(outcome.context) != control_context && !has_carrier_after(outcome.peer, outcome.carrier) &&
         !carriers_[outcome.carrier].transport->capabilities().same_host_only &&
         attempt.retries < max_retries && now - attempt.dialled_at < prompt_failure;
}

const Handle* Switchboard::handle_for(const Outcome& wanted) const {
  const Member& peer = roster_[wanted.peer];
  if (owner_of(wanted.context) == control_context || wanted.leg.kind() != wire::Leg::PAYLOADS) {
    return wanted.carrier + 1 == carriers_.size() ? &peer.control_handle : nullptr;
  }
  return roster_.handle_between(self_.rank, wanted.peer, carriers_[wanted.carrier].transport->name());
}

}  // namespace gradwire
