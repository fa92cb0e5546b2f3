#include "cluster/reach.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "base/fail.hpp"

namespace gradwire {
namespace {

std::string offer_of(const Member& member) {
  std::vector<std::string_view> names;
  names.reserve(member.endpoints.size());
  for (const Member::Endpoint& endpoint : member.endpoints) names.emplace_back(endpoint.transport);
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, " and "));
}

[[noreturn]] void refuse_pair(const Roster& roster, int rank, int peer) {
  std::string message = fmt::format(
      "connect: no transport joins {}, which offers {}, and {}, which {}offers {}", roster.describe(rank),
      offer_of(roster[rank]), roster.describe(peer),
      roster[rank].host_id == roster[peer].host_id ? "" : "is on another host and ", offer_of(roster[peer]));
  for (const int each : {rank, peer}) {
    for (const Omission& omission : roster[each].omissions) {
      std::string name = roster.name(each);
      name.front() = static_cast<char>(std::toupper(name.front()));
      message += fmt::format(". {} cannot use {}: {}", name, omission.transport, omission.reason);
    }
  }
  throw Error(message);
}

bool anybody_offers(const Roster& roster, std::string_view transport) {
  return std::ranges::any_of(roster.members, [&](const Member& member) {
    return std::ranges::count(member.endpoints, transport, &Member::Endpoint::transport) > 0;
  });
}

}  // namespace

// If any pair is out of reach, so is one that holds the first rank with a certain offer.
void check_that_all_pairs_connect(const Roster& roster) {
  std::set<std::string> offers;
  for (int rank = 0; rank < roster.size(); ++rank) {
    if (!offers.insert(offer_of(roster[rank])).second) continue;
    for (int peer = 0; peer < roster.size(); ++peer) {
      if (peer != rank && roster.best_endpoint(rank, peer) == nullptr) refuse_pair(roster, rank, peer);
    }
  }
}

std::vector<std::string> explain_omissions(const Roster& roster) {
  if (roster.all_share_memory()) return {};
  struct Tally {
    int ranks = 0;
    int example_rank = 0;
    const Omission* example = nullptr;
  };
  std::map<std::string_view, Tally> tallies;
  for (int rank = 0; rank < roster.size(); ++rank) {
    for (const Omission& omission : roster[rank].omissions) {
      Tally& tally = tallies[omission.transport];
      const bool tells_more = tally.example == nullptr || (tally.example->absent && !omission.absent);
      tally = tells_more ? Tally{tally.ranks, rank, &omission} : tally;
      ++tally.ranks;
    }
  }
  std::vector<std::string> sentences;
  for (const auto& [transport, tally] : tallies) {
    if (tally.example->absent && !anybody_offers(roster, transport)) continue;
    sentences.push_back(fmt::format("going on without the transport {} on {} of {} ranks. On {}: {}",
                                    transport, tally.ranks, roster.size(),
                                    roster.describe(tally.example_rank), tally.example->reason));
  }
  return sentences;
}

// Pairing each rank with rank 0 and with one rank of its own host finds them all, unless rank 0 lacks one.
std::set<std::string_view> planned_transports(const Roster& roster) {
  std::set<std::string_view> planned;
  std::map<std::string_view, int> previous_on_host;
  for (int rank = 1; rank < roster.size(); ++rank) {
    const int host_mate = std::exchange(previous_on_host[roster[rank].host_id], rank);
    for (const int peer : {0, host_mate}) planned.insert(roster.best_endpoint(rank, peer)->transport);
  }
  return planned;
}

}  // namespace gradwire
