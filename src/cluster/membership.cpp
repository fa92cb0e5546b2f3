#include "cluster/membership.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/settings.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_beat_interval = 500ms;
// A process may end without a goodbye right after its last call, while others still finish theirs. So a rank
// that vanishes fails the job only once a call has lost its link to it, or has been stuck for this long.
constexpr Duration grace_after_exit = 500ms;
constexpr Duration recheck_after_exit = 100ms;
// Long enough for the true cause, if there is another, to be flooded here.
constexpr Duration grace_after_broken_link = 600ms;

}  // namespace

std::vector<int> neighbours_of(int rank, int size) {
  std::set<int> ranks;
  for (int distance = 1; distance < size; distance *= 2) {
    ranks.insert({(rank + distance) % size, (rank - distance + size) % size});
  }
  return {ranks.begin(), ranks.end()};
}

Membership::Membership(const JobConfig& config, const Roster& roster, Instant now)
    : config_(config),
      roster_(roster),
      beat_interval_(std::min({longest_beat_interval, config.peer_timeout / 8, config.stall_timeout / 8})),
      next_beat_(now) {
  for (const int rank : neighbours_of(config.identity.rank, roster.size()))
    neighbours_[rank].last_heard = now;
}

void Membership::attach(int neighbour, std::unique_ptr<Channel> channel, Instant now) {
  const auto found = neighbours_.find(neighbour);
  if (found == neighbours_.end() || found->second.state != Neighbour::State::awaited) return;
  if (fault_) channel->send(*fault_);
  found->second = {Neighbour::State::present, std::move(channel), now};
}

bool Membership::all_attached() const {
  return std::ranges::none_of(
      neighbours_, [](const auto& entry) { return entry.second.state == Neighbour::State::awaited; });
}

void Membership::open(std::uint64_t context, const Participant& participant) {
  watches_.try_emplace(context, config_, roster_, participant);
}

void Membership::close(std::uint64_t context) {
  wire::Message message;
  message.mutable_closed()->set_context(context);
  message.mutable_closed()->set_finished(watches_.at(context).participant().activity().finished);
  watches_.erase(context);
  send_to_all(message);
}

void Membership::progress(Instant now) {
  // If this process was itself stopped, its neighbours may have been too, and their silence proves nothing.
  const Duration overslept = now - next_beat_;
  for (auto& [rank, neighbour] : neighbours_) {
    if (overslept > beat_interval_) neighbour.last_heard += overslept;
    listen_to(rank, neighbour, now);
  }
  const bool beat_is_due = now >= next_beat_;
  if (beat_is_due) next_beat_ = now + beat_interval_;
  if (!vanished_.empty()) next_beat_ = std::min(next_beat_, now + recheck_after_exit);
  for (auto& [context, watch] : watches_) {
    if (fault_) return;
    if (overslept > beat_interval_) watch.excuse(overslept);
    if (const std::optional<Fault> fault = watch.judge(now, call_outside(context), warnings_)) raise(*fault);
    if (!beat_is_due) continue;
    wire::Message message;
    *message.mutable_report() = watch.report(call_outside(context));
    message.mutable_report()->set_context(context);
    send_to_all(message);
  }
  judge_suspects(now);
  judge_silence(now);
}

std::string Membership::call_outside(std::uint64_t context) const {
  for (const auto& [other, watch] : watches_) {
    if (other != context && watch.waited() > Duration{}) return watch.last_call();
  }
  return "";
}

void Membership::watch(WaitSet& reasons) {
  for (auto& [rank, neighbour] : neighbours_) {
    if (neighbour.channel) neighbour.channel->watch(reasons);
    const bool owes_a_sign = neighbour.channel || neighbour.state == Neighbour::State::awaited;
    if (owes_a_sign && !fault_) reasons.wake_at(neighbour.last_heard + config_.peer_timeout);
  }
  if (fault_) return;
  reasons.wake_at(next_beat_);
  for (const auto& entry : unreachable_) reasons.wake_at(entry.second.due);
}

void Membership::listen_to(int rank, Neighbour& neighbour, Instant now) {
  if (!neighbour.channel) return;
  while (const std::optional<wire::Message> message = neighbour.channel->receive()) {
    neighbour.last_heard = now;
    read(rank, neighbour, *message, now);
  }
  if (neighbour.state == Neighbour::State::present) {
    if (neighbour.channel->failure().empty()) return;
    neighbour.state = Neighbour::State::gone;
    note_vanished(rank, fmt::format("it exited or was killed ({})", neighbour.channel->failure()), now);
  }
  neighbour.channel.reset();
}

void Membership::read(int rank, Neighbour& neighbour, const wire::Message& message, Instant now) {
  const auto pass_to_watch = [&](const auto& news) {
    if (const auto found = watches_.find(news.context()); found != watches_.end())
      found->second.hear(rank, news);
  };
  if (message.has_report()) pass_to_watch(message.report());
  if (message.has_closed()) pass_to_watch(message.closed());
  if (message.has_fault()) raise(to_fault(message.fault()));
  if (message.has_goodbye()) neighbour.state = Neighbour::State::gone;
  if (message.has_vanished()) note_vanished(message.vanished().rank(), message.vanished().cause(), now);
}

void Membership::note_vanished(int rank, const std::string& cause, Instant now) {
  if (!vanished_.try_emplace(rank, Suspicion{cause, now + grace_after_exit}).second) return;
  wire::Message message;
  message.mutable_vanished()->set_rank(rank);
  message.mutable_vanished()->set_cause(cause);
  send_to_all(message);
}

// A rank that has vanished is a surer cause than one whose link broke, so those come first.
void Membership::judge_suspects(Instant now) {
  const auto is_stuck = [](const auto& entry) { return entry.second.waited() >= grace_after_exit; };
  const bool stuck = !all_attached() || std::ranges::any_of(watches_, is_stuck);
  for (const auto& [rank, suspicion] : vanished_) {
    const bool missed = unreachable_.contains(rank) || (stuck && now >= suspicion.due);
    if (missed) raise(lost_rank(rank, roster_.describe(rank), suspicion.cause));
  }
  for (const auto& [rank, suspicion] : unreachable_) {
    if (now < suspicion.due) continue;
    const auto neighbour = neighbours_.find(rank);
    const bool heard_since = neighbour != neighbours_.end() && neighbour->second.channel &&
                             neighbour->second.last_heard > suspicion.due - grace_after_broken_link;
    const char* note = heard_since ? ". It is alive, and its heartbeats still arrive over TCP" : "";
    raise(lost_rank(rank, roster_.describe(rank), suspicion.cause + note));
  }
}

void Membership::judge_silence(Instant now) {
  for (const auto& [rank, neighbour] : neighbours_) {
    const bool awaited = neighbour.state == Neighbour::State::awaited;
    if ((!awaited && !neighbour.channel) || now - neighbour.last_heard < config_.peer_timeout) continue;
    raise(lost_rank(
        rank, roster_.describe(rank),
        fmt::format("rank {} has heard nothing from it for {:.1f} s ({}). It is stopped, its host is "
                    "down, or the network between them is cut",
                    config_.identity.rank, to_seconds(now - neighbour.last_heard),
                    name_of(Setting::peer_timeout))));
  }
}

void Membership::raise(const Fault& fault) {
  if (fault_) return;
  fault_ = fault;
  for (auto& entry : neighbours_) {
    if (entry.second.channel) entry.second.channel->send(fault);
  }
}

void Membership::suspect(int rank, const std::string& symptom, Instant now) {
  unreachable_.try_emplace(rank, Suspicion{symptom, now + grace_after_broken_link});
}

void Membership::leave() {
  wire::Message message;
  message.set_goodbye(true);
  send_to_all(message);
  for (auto& entry : neighbours_) {
    // Closing a socket with unread data resets it, and a goodbye that was lost would not be sent again.
    while (entry.second.channel && entry.second.channel->receive()) {
    }
  }
  neighbours_.clear();
}

void Membership::send_to_all(const wire::Message& message) {
  for (auto& entry : neighbours_) {
    if (entry.second.channel) entry.second.channel->send(message);
  }
}

}  // namespace gradwire
