#include "cluster/membership.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/settings.hpp"
#include "cluster/contexts.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_beat_interval = 500ms;
constexpr Duration time_to_dial = 500ms;
// A process may end without a goodbye right after its last call, while others still finish theirs. So a
// worker that vanishes fails the job only once a call has lost its link to it, or has been stuck for this
// long.
constexpr Duration grace_after_exit = 500ms;
constexpr Duration recheck_after_exit = 100ms;
// Long enough for the true cause, if there is another, to be flooded here.
constexpr Duration grace_for_true_cause = 600ms;

void describe_loss(wire::Loss& loss, int server, const std::string& cause) {
  loss.set_rank(server);
  loss.set_cause(cause.substr(0, max_fault_bytes));
}

bool names_only_members(const wire::Message& message, const Roster& roster) {
  const auto is_member = [&](int rank) { return rank >= 0 && rank < roster.size(); };
  const auto is_sound = [&](const wire::Position& position) {
    return is_member(position.rank()) && position.elsewhere().late_rank() < roster.size();
  };
  return is_sound(message.report().own()) && is_sound(message.report().hindmost()) &&
         is_member(message.vanished().rank()) && is_member(message.accusation().rank()) &&
         is_member(message.verdict().rank()) &&
         (!message.has_verdict() || roster.is_server(message.verdict().rank()));
}

wire::Message accusation_of(int server, const std::string& cause) {
  wire::Message message;
  describe_loss(*message.mutable_accusation(), server, cause);
  return message;
}

}  // namespace

Membership::Membership(const JobConfig& config, const Roster& roster, Instant now)
    : config_(config),
      roster_(roster),
      self_(config.identity.rank),
      beat_interval_(std::min({longest_beat_interval, config.peer_timeout / 8, config.stall_timeout / 8})),
      next_beat_(now),
      neighbours_due_(now + time_to_dial),
      retirements_(roster) {
  if (!is_server()) {
    for (const int rank : neighbours_of(self_, roster.workers())) neighbours_.await(rank, now);
  }
  for (int rank = 0; rank < roster.size(); ++rank) {
    if (roster.is_server(rank) != is_server()) neighbours_.await(rank, now);
  }
}

std::vector<int> Membership::take_overdue(Instant now) {
  if (now < neighbours_due_ || is_server()) return {};
  neighbours_due_ = Instant::max();
  std::vector<int> ranks = neighbours_of(self_, roster_.workers());
  std::erase_if(ranks, [&](int rank) {
    return rank < self_ || !neighbours_.remains(rank) || neighbours_.is_attached(rank);
  });
  return ranks;
}

void Membership::attach(int neighbour, std::unique_ptr<Channel> channel, Instant now) {
  for (const wire::Message& message : proclaimed_) channel->send(message);
  neighbours_.attach(neighbour, std::move(channel), now);
  correspondence_.note_channel(neighbour);
}

void Membership::open(std::uint64_t context, const Participant& participant, const Group& group,
                      Instant now) {
  if (is_server()) return;
  watches_.try_emplace(context, config_, roster_, participant, group);
  for (const int member : neighbours_of(group.rank, group.size()))
    neighbours_.await(group.job_rank(member), now);
}

void Membership::close(std::uint64_t context) {
  const auto watch = watches_.extract(context);
  if (!watch) return;
  correspondence_.close(context);
  wire::Message message;
  message.mutable_closed()->set_context(context);
  message.mutable_closed()->set_finished(watch.mapped().participant().activity().finished);
  neighbours_.send_below(roster_.workers(), message);
}

void Membership::progress(Instant now) {
  // If this process was itself stopped, its neighbours may have been too, and their silence proves nothing.
  if (const Duration overslept = now - next_beat_; overslept > beat_interval_) {
    neighbours_.excuse(overslept);
    correspondence_.excuse(overslept);
    for (auto& entry : watches_) entry.second.excuse(overslept);
  }
  for (const int rank : neighbours_.remaining()) listen_to(rank, now);
  const bool beat_is_due = now >= next_beat_;
  if (beat_is_due) next_beat_ = now + beat_interval_;
  if (!vanished_.empty()) next_beat_ = std::min(next_beat_, now + recheck_after_exit);
  if (fault_) return;
  if (beat_is_due) {
    wire::Message message;
    message.set_heartbeat(true);
    neighbours_.send_below(roster_.size(), message);
  }
  if (is_server()) retirements_.add_unanimous(neighbours_.remaining());
  judge_calls(now, beat_is_due);
  judge_vanished(now);
  if (beat_is_due && !fault_) {
    if (const std::optional<Fault> fault = correspondence_.judge(now, warnings_)) raise(*fault);
  }
  judge_unreachable(now);
  judge_silence(now);
}

void Membership::watch(WaitSet& reasons) {
  neighbours_.watch(reasons);
  if (fault_) return;
  reasons.wake_at(next_beat_);
  for (const int rank : neighbours_.remaining())
    reasons.wake_at(neighbours_.last_heard(rank) + patience_with_silence());
  for (const auto& entry : unreachable_) reasons.wake_at(entry.second.due);
}

bool Membership::workers_have_left() const {
  return is_server() && !fault_ && neighbours_.remaining().empty();
}

// A server lets the workers speak first: they can tell which end of a silence is at fault.
Duration Membership::patience_with_silence() const {
  return config_.peer_timeout + (is_server() ? beat_interval_ + grace_for_true_cause : Duration{});
}

void Membership::listen_to(int rank, Instant now) {
  while (const std::optional<wire::Message> message = neighbours_.receive(rank, now)) {
    if (!names_only_members(*message, roster_)) {
      raise(lost_rank(rank, roster_.describe(rank),
                      "it has named a rank or server that the job does not have"));
      continue;
    }
    if (message->has_fault()) raise(to_fault(message->fault()));
    is_server() ? read_as_server(rank, *message) : read_as_worker(rank, *message, now);
    if (message->has_goodbye()) neighbours_.dismiss(rank);
  }
  const std::string failure = neighbours_.failure(rank);
  if (failure.empty()) return;
  neighbours_.dismiss(rank);
  const std::string cause = fmt::format("it exited or was killed ({})", failure);
  if (roster_.is_server(rank)) {
    lose(rank, cause);
  } else if (!is_server()) {
    note_vanished(rank, cause, now);
  }
}

void Membership::read_as_worker(int rank, const wire::Message& message, Instant now) {
  const auto pass_to_watch = [&](const auto& news) {
    if (const auto found = watches_.find(news.context()); found != watches_.end())
      found->second.hear(rank, news);
  };
  if (message.has_report()) pass_to_watch(message.report());
  if (message.has_closed()) pass_to_watch(message.closed());
  if (message.has_closed()) correspondence_.note_closed(message.closed().context(), rank);
  if (message.has_goodbye()) correspondence_.note_departure(rank, "it has left the job");
  if (message.has_inquiry()) answer(rank, message.inquiry().context());
  if (message.has_answer()) correspondence_.hear(rank, message.answer());
  if (message.has_vanished()) note_vanished(message.vanished().rank(), message.vanished().cause(), now);
  if (message.has_accusation()) lose(message.accusation().rank(), message.accusation().cause());
  if (message.has_verdict()) lose(message.verdict().rank(), message.verdict().cause());
  if (message.has_goodbye() && roster_.is_server(rank))
    lose(rank, "it left before the workers. A server stays in gw::serve() until they have left");
}

void Membership::read_as_server(int worker, const wire::Message& message) {
  if (message.has_vanished() && !neighbours_.is_attached(message.vanished().rank()))
    neighbours_.dismiss(message.vanished().rank());
  if (!message.has_verdict()) return;
  const wire::Loss& loss = message.verdict();
  if (loss.rank() != self_) return retirements_.note_verdict(loss.rank(), worker);
  if (fault_) return;
  fault_ = {Fault::Kind::lost, self_,
            fmt::format("{} was replaced, and the job goes on without it: {}", roster_.describe(self_),
                        loss.cause())};
}

// All ranks open a communicator before any can use it, so one that is unknown has been closed.
void Membership::answer(int rank, std::uint64_t context) {
  const auto stuck =
      std::ranges::find_if(watches_, [](const auto& entry) { return entry.second.waited() > Duration{}; });
  const std::string collective =
      stuck == watches_.end() ? "" : stuck->second.participant().activity().last_call;
  wire::Message message;
  *message.mutable_answer() = correspondence_.answer(rank, context, collective);
  message.mutable_answer()->set_is_closed(!watches_.contains(owner_of(context)));
  neighbours_.send_to(rank, message);
}

void Membership::note_vanished(int rank, const std::string& cause, Instant now) {
  if (!vanished_.try_emplace(rank, Suspicion{cause, now + grace_after_exit}).second) return;
  correspondence_.note_departure(rank, cause);
  wire::Message message;
  message.mutable_vanished()->set_rank(rank);
  message.mutable_vanished()->set_cause(cause);
  neighbours_.send_below(roster_.size(), message);
}

void Membership::judge_calls(Instant now, bool reports) {
  for (auto& [context, watch] : watches_) {
    if (fault_) return;
    if (const std::optional<Fault> fault = watch.judge(now, call_outside(context), warnings_)) raise(*fault);
    if (!reports) continue;
    wire::Message message;
    *message.mutable_report() = watch.report(call_outside(context));
    message.mutable_report()->set_context(context);
    neighbours_.send_below(roster_.workers(), message);
  }
}

wire::Elsewhere Membership::call_outside(std::uint64_t context) const {
  for (const auto& [other, watch] : watches_) {
    if (other != context && watch.waited() > Duration{}) return watch.as_seen_from(watches_.at(context));
  }
  wire::Elsewhere elsewhere;
  elsewhere.set_call(correspondence_.stuck_call());
  elsewhere.set_is_message(!elsewhere.call().empty());
  return elsewhere;
}

// A rank that has vanished is a surer cause than one whose link broke, so this comes first.
void Membership::judge_vanished(Instant now) {
  for (const auto& [rank, suspicion] : vanished_) {
    const auto misses_it = [missed = rank](const auto& entry) {
      return entry.second.waited() >= grace_after_exit && entry.second.involves(missed);
    };
    const bool stuck = !all_attached() || std::ranges::any_of(watches_, misses_it);
    if (unreachable_.contains(rank) || (stuck && now >= suspicion.due)) lose(rank, suspicion.cause);
  }
}

void Membership::judge_unreachable(Instant now) {
  for (auto& [rank, suspicion] : unreachable_) {
    if (now < suspicion.due) continue;
    const bool heard_since =
        neighbours_.is_attached(rank) && neighbours_.last_heard(rank) > suspicion.due - grace_for_true_cause;
    if (const std::string desertion = correspondence_.desertion_by(rank); !desertion.empty()) {
      lose(rank, desertion);
    } else if (!is_server()) {
      is_accuser_ |= !fault_ && !roster_.is_server(rank);
      lose(rank,
           suspicion.cause + (heard_since ? ". It is alive, and its heartbeats still arrive over TCP" : ""));
    } else if (neighbours_.remains(rank) && !heard_since) {
      suspicion.due =
          now + grace_for_true_cause;  // if the worker's host is down, this server is not to blame
    } else {
      accuse_over_link(rank, suspicion.cause);
    }
  }
  std::erase_if(unreachable_, [&](const auto& entry) { return now >= entry.second.due; });
}

// Both ends of the link must choose the same rank, and the job can do without no worker.
void Membership::accuse_over_link(int peer, const std::string& symptom) {
  if (roster_.is_server(peer) ? retirements_.has_verdict(peer) : !neighbours_.remains(peer)) return;
  proclaim(accusation_of(
      std::max(self_, peer),
      peer > self_ ? symptom
                   : fmt::format("it cannot exchange data with {}: {}", roster_.name(peer), symptom)));
}

std::string Membership::advice_on_reaching(int rank) const {
  if (neighbours_.is_attached(rank) || roster_[rank].host_id == roster_[self_].host_id) return "";
  return fmt::format(". The two were never connected: a firewall calls for {}, and NAT for {}",
                     name_of(Setting::ports), name_of(Setting::advertise));
}

void Membership::judge_silence(Instant now) {
  for (const int rank : neighbours_.remaining()) {
    const Duration silence = now - neighbours_.last_heard(rank);
    if (silence < patience_with_silence()) continue;
    lose(rank, fmt::format("{} has heard nothing from it for {:.1f} s ({}). It is stopped, its host is "
                           "down, or the network between them is cut{}",
                           roster_.name(self_), to_seconds(silence), name_of(Setting::peer_timeout),
                           advice_on_reaching(rank)));
  }
}

void Membership::lose(int rank, const std::string& cause) {
  if (fault_ || retirements_.contains(rank)) return;
  Fault fault = lost_rank(rank, roster_.describe(rank), cause);
  if (roster_.replicas == 1) return raise(fault);
  if (is_server()) {
    resign(fmt::format("it gave up on {}: {}", roster_.describe(rank), cause));
    if (!config_.elastic) fault_ = fault;  // there it must not seem that the job regroups
    return;
  }
  if (roster_.is_server(rank)) {
    const std::optional<int> shard = retirements_.shard_that_needs(rank);
    if (!shard) return retire(rank, cause);
    fault.message += fmt::format(". It had the last copy of shard {}", *shard);
  }
  raise(fault);
}

// It is retired first: the verdict promises that this worker no longer believes what that server sends.
void Membership::retire(int server, const std::string& cause) {
  retirements_.add(server);
  wire::Message message;
  describe_loss(*message.mutable_verdict(), server, cause);
  proclaim(std::move(message));
  neighbours_.dismiss(server);
  if (self_ != 0) return;
  warnings_.push_back(
      fmt::format("going on without {}, with one copy of its shards: {}", roster_.describe(server), cause));
}

void Membership::raise(const Fault& fault) {
  if (fault_) return;
  fault_ = fault;
  proclaim(to_message(fault));
}

void Membership::resign(const std::string& reason) {
  if (fault_) return;
  fault_ = lost_rank(self_, roster_.describe(self_), reason);
  proclaim(is_server() ? accusation_of(self_, reason) : to_message(*fault_));
}

// Between two servers, the workers get the time to find that one of them is silent.
void Membership::suspect(int rank, const std::string& symptom, Instant now) {
  const bool between_servers = is_server() && roster_.is_server(rank);
  const Duration grace = between_servers ? patience_with_silence() : grace_for_true_cause;
  unreachable_.try_emplace(rank, Suspicion{symptom, now + grace});
}

void Membership::note_unreachable(int rank, const std::string& symptom, Instant now) {
  if (!neighbours_.knows(rank)) {
    correspondence_.note_departure(rank, "it has left the job, or " + symptom);
  } else if (neighbours_.remains(rank) && !neighbours_.is_attached(rank)) {
    suspect(rank, symptom + advice_on_reaching(rank), now);
  }
}

void Membership::leave() {
  wire::Message message;
  message.set_goodbye(true);
  neighbours_.send_below(roster_.size(), message);
  for (const int rank : neighbours_.remaining()) neighbours_.dismiss(rank);
}

void Membership::proclaim(wire::Message message) {
  neighbours_.send_below(roster_.size(), proclaimed_.emplace_back(std::move(message)));
}

}  // namespace gradwire
