#pragma once

// The memberships of a job on one thread, with a clock and links that the test owns.

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "cluster/membership.hpp"
#include "transport/transfer_queue.hpp"

namespace gradwire::testing {

class MemoryLink final : public Link {
 public:
  struct Pipe {
    std::deque<std::pair<Envelope, std::vector<std::byte>>> messages;
    /// Holds back the messages, and the news that the other end has closed.
    bool cut = false;
  };

  MemoryLink(std::shared_ptr<Pipe> in, std::shared_ptr<Pipe> out)
      : in_(std::move(in)), out_(std::move(out)) {}

  void send(Transfer& transfer) override {
    out_->messages.push_back({transfer.envelope, {transfer.bytes.begin(), transfer.bytes.end()}});
    transfer.state = Transfer::State::done;
  }

  void receive(Transfer& transfer) override { receives_.post(transfer); }

  bool progress() override {
    if (in_->cut) return false;
    if (in_->messages.empty()) return in_.use_count() == 1 && receives_.break_off();
    if (receives_.empty()) return false;
    Transfer& transfer = receives_.front();
    transfer.envelope = in_->messages.front().first;
    transfer.length = in_->messages.front().second.size();
    std::ranges::copy(in_->messages.front().second, transfer.bytes.begin());
    in_->messages.pop_front();
    receives_.finish_front();
    return true;
  }

  void watch(WaitSet& /*reasons*/) override {}
  [[nodiscard]] std::string failure() const override { return "closed"; }

 private:
  std::shared_ptr<Pipe> in_;
  std::shared_ptr<Pipe> out_;
  TransferQueue receives_;
};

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
    const auto up = std::make_shared<MemoryLink::Pipe>();
    const auto down = std::make_shared<MemoryLink::Pipe>();
    pipes[{peer, rank}] = up;
    pipes[{rank, peer}] = down;
    ranks[rank].membership->attach(peer, std::make_unique<Channel>(std::make_unique<MemoryLink>(up, down)),
                                   now);
    ranks[peer].membership->attach(rank, std::make_unique<Channel>(std::make_unique<MemoryLink>(down, up)),
                                   now);
  }

  /// In that direction alone.
  void cut(int from, int to, bool is_cut = true) { pipes.at({from, to}).lock()->cut = is_cut; }

  void run_for(Duration duration) {
    for (const Instant end = now + duration; now < end; now += std::chrono::milliseconds(100)) {
      for (Rank& rank : ranks) {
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

  Instant now = Instant{} + std::chrono::hours(1);
  Roster roster;
  std::vector<Rank> ranks;
  std::map<std::pair<int, int>, std::weak_ptr<MemoryLink::Pipe>> pipes;
};

}  // namespace gradwire::testing
