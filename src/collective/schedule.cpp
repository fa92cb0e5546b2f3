#include "collective/schedule.hpp"

#include <algorithm>
#include <utility>

namespace gradwire {
namespace {

// All blocks of a leg are at the same stage, so its first speaks for them.
bool holds_for(const std::vector<bool>& flags, const Leg& leg) {
  return leg.count() > 0 && flags[leg.blocks.first];
}

void set(std::vector<bool>& flags, const Leg& leg, bool value) {
  for (const BlockRange range : {leg.blocks, leg.wrapped})
    std::fill_n(flags.begin() + range.first, range.count, value);
}

}  // namespace

RankSchedule reversed(RankSchedule schedule) {
  std::ranges::reverse(schedule.rounds);
  for (Round& round : schedule.rounds) round = {.send = round.receive, .receive = round.send};
  return schedule;
}

RankSchedule there_and_back(RankSchedule schedule) {
  for (const Round& round : reversed(schedule).rounds) schedule.rounds.push_back(round);
  return schedule;
}

void append(RankSchedule& whole, const RankSchedule& part, std::span<const int> members, int first_block) {
  for (Round round : part.rounds) {
    for (Leg* leg : {&round.send, &round.receive}) {
      leg->peer = members[leg->peer];
      leg->blocks.first += first_block;
      leg->wrapped.first += first_block;
    }
    whole.rounds.push_back(round);
  }
}

RankSchedule with_stages(RankSchedule schedule, BlockRange results) {
  std::vector<bool> is_result(schedule.blocks);
  set(is_result, {.blocks = results}, true);
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot compile libstdc++'s views
  for (auto round = schedule.rounds.rbegin(); round != schedule.rounds.rend(); ++round) {
    round->completes = round->reduces && holds_for(is_result, round->receive);
    set(is_result, round->receive, false);
  }
  std::vector<bool> is_partial(schedule.blocks);
  for (Round& round : schedule.rounds) {
    round.send.is_partial = holds_for(is_partial, round.send);
    round.receive.is_partial = round.reduces && holds_for(is_partial, round.receive);
    set(is_partial, round.receive, round.reduces && !round.completes);
  }
  return schedule;
}

}  // namespace gradwire
