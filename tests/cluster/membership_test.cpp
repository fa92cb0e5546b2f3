// Failure detection among many ranks, on one thread, with a clock and links that the test owns.

#include "cluster/membership.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "support/catch.hpp"
#include "transport/transfer_queue.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;

class MemoryLink final : public Link {
 public:
  using Pipe = std::deque<std::pair<Envelope, std::vector<std::byte>>>;

  MemoryLink(std::shared_ptr<Pipe> in, std::shared_ptr<Pipe> out)
      : in_(std::move(in)), out_(std::move(out)) {}

  void send(Transfer& transfer) override {
    out_->push_back({transfer.envelope, {transfer.bytes.begin(), transfer.bytes.end()}});
    transfer.state = Transfer::State::done;
  }

  void receive(Transfer& transfer) override { receives_.post(transfer); }

  bool progress() override {
    if (in_->empty()) return in_.use_count() == 1 && receives_.break_off();
    if (receives_.empty()) return false;
    Transfer& transfer = receives_.front();
    transfer.envelope = in_->front().first;
    transfer.length = in_->front().second.size();
    std::ranges::copy(in_->front().second, transfer.bytes.begin());
    in_->pop_front();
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

struct Rank final : Participant {
  [[nodiscard]] Activity activity() const override { return doing; }
  void wake() override {}

  JobConfig config{.peer_timeout = 4s, .stall_timeout = 12s};
  Activity doing;
  Group group;
  std::optional<Membership> membership;
  bool stopped = false;
};

struct Job {
  static constexpr int size = 40;

  Job() {
    for (int rank = 0; rank < size; ++rank) {
      ranks[rank].config.identity = {rank, size};
      ranks[rank].group = Group::of_all_workers(roster, rank);
      ranks[rank]
          .membership.emplace(ranks[rank].config, roster, now)
          .open(1, ranks[rank], ranks[rank].group, now);
      for (const int peer : neighbours_of(rank, size)) {
        if (peer < rank) join(rank, peer);
      }
    }
  }

  void join(int rank, int peer) {
    const auto up = std::make_shared<MemoryLink::Pipe>();
    const auto down = std::make_shared<MemoryLink::Pipe>();
    ranks[rank].membership->attach(peer, std::make_unique<Channel>(std::make_unique<MemoryLink>(up, down)),
                                   now);
    ranks[peer].membership->attach(rank, std::make_unique<Channel>(std::make_unique<MemoryLink>(down, up)),
                                   now);
  }

  void run_for(Duration duration) {
    for (const Instant end = now + duration; now < end; now += 100ms) {
      for (Rank& rank : ranks) {
        if (rank.membership && !rank.stopped) rank.membership->progress(now);
      }
    }
  }

  /// What the running ranks blame: "none", or the start of a fault's message.
  [[nodiscard]] std::set<std::string> verdicts() const {
    std::set<std::string> all;
    for (const Rank& rank : ranks) {
      if (!rank.membership || rank.stopped) continue;
      const std::optional<Fault>& fault = rank.membership->fault();
      all.insert(fault ? fault->message.substr(0, fault->message.find(" ()")) : "none");
    }
    return all;
  }

  Instant now = Instant{} + 1h;
  Roster roster{.members = std::vector<Member>(size)};
  std::array<Rank, size> ranks;
};

using Verdicts = std::set<std::string>;

TEST_CASE("a rank has few neighbours, and is a neighbour of each") {
  for (const int size : {1, 2, 3, 6, 1000}) {
    for (int rank = 0; rank < size; rank += 1 + size / 50) {
      const std::vector<int> neighbours = neighbours_of(rank, size);
      CHECK((neighbours.size() <= 20 && std::ranges::count(neighbours, rank) == 0));
      for (const int peer : neighbours) CHECK(std::ranges::count(neighbours_of(peer, size), rank) == 1);
    }
  }
}

TEST_CASE("a killed rank is named by all within a second, after rank 0 has left") {
  Job job;
  job.ranks[0].membership->leave();
  job.ranks[0].membership.reset();
  job.run_for(5s);
  CHECK(job.verdicts() == Verdicts{"none"});
  for (Rank& rank : job.ranks) rank.doing = {.started = 1, .last_call = "barrier #1"};
  job.ranks[17].membership.reset();
  job.run_for(1s);
  CHECK(job.verdicts() == Verdicts{"lost rank 17"});
}

TEST_CASE("a rank that exits without a goodbye fails no call that still gets on, but does fail the next") {
  Job job;
  job.ranks[17].membership.reset();
  Activity& slowest = job.ranks[30].doing;  // no neighbour of rank 17
  for (slowest = {.started = 1}; slowest.steps < 20; ++slowest.steps) job.run_for(300ms);
  slowest.finished = 1;
  job.run_for(2s);
  CHECK(job.verdicts() == Verdicts{"none"});
  slowest.started = 2;
  job.run_for(1s);
  CHECK(job.verdicts() == Verdicts{"lost rank 17"});
}

TEST_CASE("a stopped rank is lost at the peer timeout, and learns that when it wakes") {
  Job job;
  job.ranks[9].stopped = true;
  job.run_for(3500ms);
  CHECK(job.verdicts() == Verdicts{"none"});
  job.run_for(1s);
  job.ranks[9].stopped = false;
  job.run_for(100ms);
  CHECK(job.verdicts() == Verdicts{"lost rank 9"});
}

TEST_CASE("a job that is suspended as a whole goes on afterwards") {
  Job job;
  job.run_for(1s);
  job.now += 1h;
  job.run_for(5s);
  CHECK(job.verdicts() == Verdicts{"none"});
}

TEST_CASE(
    "a late rank is named even by ranks that are not its neighbours, and fails the job only at the stall "
    "timeout") {
  Job job;
  for (Rank& rank : job.ranks) rank.doing = {.started = 2, .finished = 1, .last_call = "barrier #2"};
  job.ranks[21].doing = {.started = 1, .finished = 1, .last_call = "barrier #1"};
  job.run_for(5s);
  for (int rank = 0; rank < Job::size; ++rank) {
    const std::vector<std::string> warnings = job.ranks[rank].membership->take_warnings();
    REQUIRE(warnings.size() == (rank == 21 ? 0 : 1));
    if (rank != 21) CHECK_THAT(warnings[0], has_text("for rank 21 ") && has_text("last called barrier #1"));
  }
  job.run_for(6s);
  CHECK(job.verdicts() == Verdicts{"none"});
  job.run_for(2s);
  for (const std::string& verdict : job.verdicts()) CHECK_THAT(verdict, has_text("for rank 21"));
}

TEST_CASE("ranks that wait in different calls find out through the heartbeat") {
  Job job;
  for (Rank& rank : job.ranks) rank.doing = {.started = 1, .last_call = "barrier #1"};
  job.ranks[30].doing.last_call = "allgather #1";
  job.run_for(1s);
  for (const std::string& verdict : job.verdicts())
    CHECK_THAT(verdict, has_text("rank 30 called allgather #1"));
}

}  // namespace
}  // namespace gradwire
