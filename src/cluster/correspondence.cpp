#include "cluster/correspondence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cluster/contexts.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

// Long enough for a link that the peer made just before it left to arrive, or for another cause to be heard.
constexpr Duration grace_after_departure = 400ms;

constexpr const char* closed_cause = "it closed the communicator";

template <class Iterator>
struct Between {
  [[nodiscard]] Iterator begin() const { return first; }
  [[nodiscard]] Iterator end() const { return last; }

  Iterator first;
  Iterator last;
};

template <class Watches>
auto with_peer(Watches& watches, int peer) {
  return Between<decltype(watches.begin())>{watches.lower_bound({peer, 0}),
                                            watches.lower_bound({peer + 1, 0})};
}

}  // namespace

void Correspondence::open(std::uint64_t context, int peer, MessageEnd& end) {
  const auto entry = watches_.emplace(Key{peer, context}, Watch{end, Stall(config_)}).first;
  if (const auto known = departures_.find(peer); known != departures_.end())
    return depart(peer, entry->second, known->second);
  inquire(entry->first);
}

void Correspondence::close(std::uint64_t owner) {
  std::erase_if(watches_, [&](const auto& entry) { return owner_of(entry.first.second) == owner; });
  std::erase_if(linked_, [&](const Key& key) { return owner_of(key.second) == owner; });
}

std::vector<int> Correspondence::take_sought() {
  std::vector<int> ranks;
  for (const int rank : std::exchange(sought_, {})) {
    if (!neighbours_.knows(rank)) ranks.push_back(rank);
  }
  return ranks;
}

void Correspondence::inquire(const Key& key) {
  if (!neighbours_.is_attached(key.first)) return seek(key.first);
  wire::Message message;
  message.mutable_inquiry()->set_context(key.second);
  neighbours_.send_to(key.first, message);
}

void Correspondence::note_channel(int rank) {
  for (const auto& entry : with_peer(watches_, rank)) inquire(entry.first);
}

void Correspondence::note_closed(std::uint64_t owner, int rank) {
  for (auto& [key, watch] : with_peer(watches_, rank)) {
    if (owner_of(key.second) == owner) depart(rank, watch, closed_cause);
  }
}

void Correspondence::note_departure(int rank, const std::string& cause) {
  departures_.try_emplace(rank, cause);
  for (auto& entry : with_peer(watches_, rank)) depart(rank, entry.second, cause);
}

void Correspondence::depart(int peer, Watch& watch, const std::string& cause) {
  if (!watch.departure.empty()) return;
  watch.departure = cause;
  watch.end.note_departure(lost_rank(peer, roster_.describe(peer), cause));
}

bool Correspondence::holds_back(std::uint64_t context, int peer) const {
  const auto found = watches_.find({peer, context});
  return found != watches_.end() && is_sender(context, config_.identity.rank, peer) && !found->second.answer;
}

wire::Answer Correspondence::answer(int rank, std::uint64_t context, const std::string& collective) const {
  wire::Answer answer;
  answer.set_context(context);
  answer.set_other_call(collective.empty() ? stuck_call() : collective);
  for (const auto& [key, watch] : with_peer(watches_, rank)) {
    if (key.second == context) {
      const Activity activity = watch.end.activity();
      answer.set_started(activity.started);
      answer.set_awaits_gpu(activity.awaited == Activity::Awaited::own_gpu);
    } else if (watch.stall.waited() > Duration{}) {
      answer.set_other_call(watch.activity.last_call);
      answer.set_other_call_awaits_asker(true);
    }
  }
  return answer;
}

void Correspondence::hear(int rank, const wire::Answer& answer) {
  const auto found = watches_.find({rank, answer.context()});
  if (found == watches_.end()) return;
  Watch& watch = found->second;
  if (answer.is_closed()) return depart(rank, watch, closed_cause);
  if (!std::exchange(watch.answer, answer)) watch.end.wake();
}

std::optional<Fault> Correspondence::judge(Instant now, std::vector<std::string>& warnings) {
  for (auto& entry : watches_) {
    const Key& key = entry.first;
    Watch& watch = entry.second;
    watch.activity = watch.end.activity();
    const bool in_call = watch.stall.note(watch.activity, now);
    if (watch.stall.waited() == Duration{}) watch.forsaken_at.reset();
    if (!in_call) continue;
    if (watch.departure.empty()) {
      inquire(key);
      // A receive may be posted hours ahead, as for word to stop.
      if (watch.activity.is_unattended) watch.stall.restart(now);
    } else if (std::optional<Fault> fault = judge_departure(key, watch)) {
      return fault;
    }
    if (auto fault = watch.stall.judge([&] { return explain_wait(key.first, watch); }, warnings))
      return fault;
  }
  return std::nullopt;
}

// A link still brings what the peer has sent, however slowly, and then breaks by itself.
std::optional<Fault> Correspondence::judge_departure(const Key& key, Watch& watch) const {
  const auto [peer, context] = key;
  if (!watch.forsaken_at) watch.forsaken_at = watch.stall.waited();
  const bool waits_on_link = linked_.contains(key) && !holds_back(context, peer) &&
                             watch.activity.awaited == Activity::Awaited::peers;
  const Duration patience = waits_on_link ? 2 * config_.peer_timeout : grace_after_departure;
  if (watch.stall.waited() - *watch.forsaken_at < patience) return std::nullopt;
  return lost_rank(peer, roster_.describe(peer), watch.departure);
}

void Correspondence::excuse(Duration pause) {
  for (auto& entry : watches_) entry.second.stall.excuse(pause);
}

std::string Correspondence::stuck_call() const {
  const auto stuck = std::ranges::find_if(
      watches_, [](const auto& entry) { return entry.second.stall.waited() > Duration{}; });
  return stuck == watches_.end() ? "" : stuck->second.activity.last_call;
}

std::string Correspondence::desertion_by(int rank) const {
  for (const auto& [key, watch] : with_peer(watches_, rank)) {
    const Activity activity = watch.end.activity();
    if (!watch.departure.empty() && activity.started != activity.finished) return watch.departure;
  }
  return "";
}

std::string Correspondence::explain_wait(int peer, const Watch& watch) const {
  using enum Activity::Awaited;
  const Activity& own = watch.activity;
  const std::string wait = fmt::format("rank {} has waited {:.1f} s in {}", config_.identity.rank,
                                       to_seconds(watch.stall.waited()), own.last_call);
  if (own.awaited == own_gpu) return wait + " for its GPU to finish the work that was queued before";
  if (own.awaited != peers) return wait + explain_nccl(own.awaited, "");
  const std::string for_peer = fmt::format("{} for {}", wait, roster_.describe(peer));
  if (!watch.departure.empty()) return fmt::format("{}, but {}", for_peer, watch.departure);
  if (!watch.answer) return for_peer + ", which does not answer";
  const wire::Answer& theirs = *watch.answer;
  if (theirs.awaits_gpu()) return for_peer + ", whose GPU has not finished the work that was queued before";
  if (theirs.started() >= own.started)
    return for_peer + ". It is not late, yet no data arrives: look for a firewall between the hosts";
  if (theirs.other_call_awaits_asker()) {
    return fmt::format(
        "{}, which waits in {}. If both calls block, neither can end: start one of them asynchronously",
        for_peer, theirs.other_call());
  }
  if (!theirs.other_call().empty())
    return fmt::format("{}, which waits in {}", for_peer, theirs.other_call());
  return for_peer + ", which is alive but has not made the matching call";
}

}  // namespace gradwire
