#include "cluster/call_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <tuple>

namespace gradwire {
namespace {

std::vector<int> sorted(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace

CallWatch::CallWatch(const JobConfig& config, const Roster& roster, const Participant& participant,
                     const Group& group)
    : config_(config), roster_(roster), participant_(participant), group_(group), stall_(config) {}

bool CallWatch::involves(int rank) const { return std::ranges::count(group_.members, rank) > 0; }

wire::Elsewhere CallWatch::as_seen_from(const CallWatch& other) const {
  const wire::Position late = hindmost();
  wire::Elsewhere elsewhere;
  elsewhere.set_call(activity_.last_call);
  elsewhere.set_among_other_ranks(sorted(group_.members) != sorted(other.group_.members));
  elsewhere.set_late_rank(late.started() < activity_.started ? late.rank() : -1);
  return elsewhere;
}

void CallWatch::hear(int neighbour, const wire::Closed& closed) {
  reports_.erase(neighbour);
  closed_after_[neighbour] = closed.finished();
}

std::optional<Fault> CallWatch::judge(Instant now, const wire::Elsewhere& elsewhere,
                                      std::vector<std::string>& warnings) {
  activity_ = participant_.activity();
  if (!stall_.note(activity_, now)) return std::nullopt;
  if (std::optional<Fault> conflict = find_conflict()) return conflict;
  return stall_.judge([&] { return explain_wait(elsewhere); }, warnings);
}

// The neighbours form a connected graph, so if any two ranks differ, two neighbours do.
std::optional<Fault> CallWatch::find_conflict() const {
  for (const auto& [neighbour, report] : reports_) {
    if (report.own().started() == activity_.started && report.own().last_call() != activity_.last_call) {
      return different_calls(config_.identity.rank, activity_.last_call, neighbour, report.own().last_call());
    }
  }
  for (const auto& [neighbour, finished] : closed_after_) {
    if (finished < activity_.started) {
      return lost_rank(neighbour, roster_.describe(neighbour),
                       fmt::format("it closed the communicator without finishing {}", activity_.last_call));
    }
    // It finished, so no rank is late. The wait is long enough for a silent rank to be found first.
    if (waited() >= 2 * config_.peer_timeout && finished == activity_.started) {
      return lost_rank(
          neighbour, roster_.describe(neighbour),
          fmt::format("it finished {} and left, but its data has not arrived", activity_.last_call));
    }
  }
  return std::nullopt;
}

wire::Report CallWatch::report(const wire::Elsewhere& elsewhere) const {
  wire::Report report;
  *report.mutable_own() = own_position();
  *report.mutable_own()->mutable_elsewhere() = elsewhere;
  *report.mutable_hindmost() = hindmost();
  return report;
}

wire::Position CallWatch::own_position() const {
  wire::Position position;
  position.set_rank(config_.identity.rank);
  position.set_started(activity_.started);
  position.set_last_call(activity_.last_call);
  position.set_awaits_gpu(activity_.awaited == Activity::Awaited::own_gpu);
  return position;
}

// Each heartbeat carries the news one hop further. A limit on hops lets old news die out, and is still enough
// to reach every rank.
wire::Position CallWatch::hindmost() const {
  const auto max_hops = static_cast<std::uint32_t>(std::bit_width(group_.members.size() - 1));
  const auto order = [](const wire::Position& each) {
    return std::tuple(each.started(), !each.awaits_gpu(), each.hops(), each.rank());
  };
  wire::Position result = own_position();
  for (const auto& [neighbour, report] : reports_) {
    for (wire::Position heard : {report.own(), report.hindmost()}) {
      // A neighbour's own word, and this rank's, is newer than hearsay about them.
      const bool superseded = heard.hops() > 0 && reports_.contains(heard.rank());
      if (superseded || heard.rank() == config_.identity.rank || heard.hops() >= max_hops) continue;
      heard.set_hops(heard.hops() + 1);
      if (order(heard) < order(result)) result = heard;
    }
  }
  return result;
}

std::string CallWatch::explain_wait(const wire::Elsewhere& elsewhere) const {
  const std::string wait = fmt::format("rank {} has waited {:.1f} s in {}", config_.identity.rank,
                                       to_seconds(waited()), activity_.last_call);
  // NCCL gets a call only when all ranks have made it.
  if (activity_.awaited == Activity::Awaited::nccl_joining ||
      activity_.awaited == Activity::Awaited::nccl_running) {
    return wait + explain_nccl(activity_.awaited, elsewhere.is_message() ? "" : elsewhere.call());
  }
  const wire::Position late = hindmost();
  if (late.awaits_gpu() && late.started() <= activity_.started) {
    return fmt::format("{} for {}, whose GPU has not finished the work that was queued before {}", wait,
                       roster_.describe(late.rank()), late.last_call());
  }
  if (late.started() >= activity_.started) {
    return wait + ". No rank is known to be late, yet no data arrives: look for a firewall between the hosts";
  }
  if (late.elsewhere().is_message()) {
    return fmt::format("{} for {}, which has not finished {}", wait, roster_.describe(late.rank()),
                       late.elsewhere().call());
  }
  if (const wire::Elsewhere& other = late.elsewhere(); other.among_other_ranks()) {
    return fmt::format("{} for {}, which waits in {} on a communicator of other ranks{}", wait,
                       roster_.describe(late.rank()), other.call(),
                       other.late_rank() < 0 ? "" : ", for " + roster_.describe(other.late_rank()));
  }
  if (!late.elsewhere().call().empty()) {
    return fmt::format(
        "{} for {}, which waits in {} on another communicator, such as a Trainer's. All ranks must make the "
        "same calls in the same order",
        wait, roster_.describe(late.rank()), late.elsewhere().call());
  }
  return fmt::format("{} for {}, which is alive but {}", wait, roster_.describe(late.rank()),
                     late.started() == 0 ? "has made no call yet" : "last called " + late.last_call());
}

}  // namespace gradwire
