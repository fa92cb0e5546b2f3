#pragma once

// The memberships of a job alone, on a network without delays. The test says what each rank's calls are
// doing.

#include <algorithm>
#include <set>

#include "cluster/membership.hpp"
#include "simulator/network.hpp"

namespace gradwire::testing {

struct Caller : Participant {
  [[nodiscard]] Activity activity() const override { return doing; }
  void wake() override {}

  Activity doing;
  Group group;
};

struct Rank final : Caller {
  JobConfig config{.peer_timeout = std::chrono::seconds(4), .stall_timeout = std::chrono::seconds(12)};
  std::optional<Membership> membership;
  bool stopped = false;
};

using Verdicts = std::set<std::string>;

struct Job {
  explicit Job(int workers = 40, int servers = 0, int replicas = 1)
      : roster{.members = std::vector<Member>(workers + servers), .servers = servers, .replicas = replicas},
        network(timeline, std::vector<int>(workers + servers), {}, 0),
        ranks(workers + servers) {
    for (int rank = 0; rank < roster.size(); ++rank) {
      Rank& own = ranks[rank];
      own.config.identity = {.rank = rank, .size = roster.size(), .servers = servers};
      own.group = Group::of_all_workers(roster, rank);
      own.membership.emplace(own.config, roster, now).open(1, own, own.group, now);
    }
    join_newcomers();
  }

  void join_newcomers() {
    for (int rank = 0; rank < roster.size(); ++rank) {
      for (const int peer : ranks[rank].membership->take_newcomers()) {
        if (peer < rank) join(rank, peer);
      }
    }
  }

  void join(int rank, int peer) {
    auto [near, far] = network.join(rank, peer);
    ranks[rank].membership->attach(peer, std::make_unique<Channel>(std::move(near)), now);
    ranks[peer].membership->attach(rank, std::make_unique<Channel>(std::move(far)), now);
  }

  /// In that direction alone.
  void cut(int from, int to, bool is_cut = true) { is_cut ? network.cut(from, to) : network.mend(from, to); }

  void run_for(Duration duration) {
    for (const Instant end = now + duration; now < end; now += std::chrono::milliseconds(100)) {
      for (Rank& rank : ranks) {
        timeline.run_until(now);
        if (rank.membership && !rank.stopped) rank.membership->progress(now);
      }
    }
  }

  /// What the running ranks blame: "none", or the start of a fault's message.
  [[nodiscard]] Verdicts verdicts() const {
    Verdicts all;
    for (const Rank& rank : ranks) {
      if (!rank.membership || rank.stopped) continue;
      const std::optional<Fault>& fault = rank.membership->fault();
      all.insert(fault ? fault->message.substr(0, fault->message.find(" ()")) : "none");
    }
    return all;
  }

  Instant now = simulator::Timeline::origin;
  Roster roster;
  simulator::Timeline timeline;
  simulator::Network network;
  std::vector<Rank> ranks;
};

}  // namespace gradwire::testing
