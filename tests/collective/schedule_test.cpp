// Runs the schedules on paper. A block holds the list of inputs that it is made of.

#include <algorithm>
#include <bit>
#include <deque>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "collective/method.hpp"
#include "support/catch.hpp"

namespace gradwire {
namespace {

using enum Method::Shape;

struct Block {
  bool operator==(const Block&) const = default;

  std::multiset<std::pair<int, int>> inputs;  // rank and block
  bool is_partial = false;
};
using Sheet = std::vector<Block>;

std::vector<int> blocks_of(const Leg& leg) {
  std::vector<int> blocks;
  for (const BlockRange range : {leg.blocks, leg.wrapped}) {
    for (int block = range.first; block < range.end(); ++block) blocks.push_back(block);
  }
  return blocks;
}

/// No link buffers anything: a send waits until its receiver has got to the same round.
class Paper {
 public:
  Paper(Collective collective, Method method, int root, Topology topology) {
    for (topology.rank = 0; topology.rank < topology.size; ++topology.rank) {
      const RankSchedule schedule = make_schedule(collective, method, root, topology);
      Rank& rank = ranks_.emplace_back(Rank{{schedule.rounds.begin(), schedule.rounds.end()}});
      for (int block = 0; block < schedule.blocks; ++block) rank.buffer.push_back({{{topology.rank, block}}});
      rank.before_round = rank.buffer;
    }
    for (bool moved = true; std::exchange(moved, false);) {
      for (int rank = 0; rank < topology.size; ++rank) moved |= receive(rank) || end_round(ranks_[rank]);
    }
    REQUIRE(std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.rounds.empty(); }));
    REQUIRE(is_sound_);
  }

  [[nodiscard]] const Sheet& operator[](int rank) const { return ranks_[rank].buffer; }

 private:
  struct Rank {
    std::deque<Round> rounds;
    Sheet buffer;
    Sheet before_round;
  };

  static bool end_round(Rank& rank) {
    if (rank.rounds.empty() || rank.rounds[0].send.count() + rank.rounds[0].receive.count() > 0) return false;
    rank.rounds.pop_front();
    rank.before_round = rank.buffer;
    return true;
  }

  bool receive(int rank) {
    if (ranks_[rank].rounds.empty()) return false;
    Round& round = ranks_[rank].rounds[0];
    Rank& peer = ranks_[round.receive.peer];
    if (round.receive.count() == 0 || peer.rounds.empty()) return false;
    Leg& sent = peer.rounds[0].send;
    if (sent.count() == 0 || sent.peer != rank) return false;
    is_sound_ &= blocks_of(sent) == blocks_of(round.receive);
    for (const int index : blocks_of(sent)) {
      Block incoming = peer.before_round[index];
      Block& own = ranks_[rank].buffer[index];
      is_sound_ &= incoming.is_partial == sent.is_partial;
      is_sound_ &= round.reduces ? own.is_partial == round.receive.is_partial : !incoming.is_partial;
      if (!round.reduces) own.inputs.clear();
      own.inputs.merge(incoming.inputs);
      own.is_partial = round.reduces && !round.completes;
      is_sound_ &= !round.completes || own.inputs.size() == ranks_.size();
    }
    sent = round.receive = {};
    return true;
  }

  std::vector<Rank> ranks_;
  bool is_sound_ = true;
};

Block reduced(int size, int index) {
  Block block;
  for (int rank = 0; rank < size; ++rank) block.inputs.emplace(rank, index);
  return block;
}

Topology on_random_hosts(int size, std::mt19937& random) {
  Topology topology{.size = size, .hosts = Hosts(1 + random() % size)};
  for (int rank = 0; rank < size; ++rank) topology.hosts[random() % topology.hosts.size()].push_back(rank);
  std::erase(topology.hosts, std::vector<int>{});
  return topology;
}

TEST_CASE("each schedule puts every input in its place exactly once, and knows when it has") {
  const int size = GENERATE(range(1, 34));
  std::mt19937 random(size);
  const Topology topology = on_random_hosts(size, random);
  const int root = static_cast<int>(random() % size);
  CAPTURE(size, root, topology.hosts);

  for (const Method method : {Method{ring},
                              {halving},
                              {doubling},
                              {tree},
                              {star},
                              {direct},
                              {ring, true},
                              {halving, true},
                              {doubling, true}}) {
    CAPTURE(method.shape, method.has_two_levels);
    const Paper paper(Collective::allreduce, method, 0, topology);
    Sheet expected;
    while (expected.size() < paper[0].size())
      expected.push_back(reduced(size, static_cast<int>(expected.size())));
    for (int rank = 0; rank < size; ++rank) CHECK((paper[rank] == expected));
  }
  for (const Method method : {Method{ring}, {halving}, {direct}}) {
    CAPTURE(method.shape);
    const Paper scattered(Collective::reduce_scatter, method, 0, topology);
    const Paper gathered(Collective::allgather, method, 0, topology);
    Sheet expected;
    for (int rank = 0; rank < size; ++rank) expected.push_back({{{rank, rank}}});
    for (int rank = 0; rank < size; ++rank)
      CHECK((scattered[rank][rank] == reduced(size, rank) && gathered[rank] == expected));
  }
  for (const Method method : {Method{ring}, {tree}, {star}, {ring, true}, {tree, true}}) {
    CAPTURE(method.shape, method.has_two_levels);
    CHECK((Paper(Collective::reduce, method, root, topology)[root] == Sheet{reduced(size, 0)}));
    const Paper broadcast(Collective::broadcast, method, root, topology);
    for (int rank = 0; rank < size; ++rank) CHECK((broadcast[rank] == Sheet{{{{root, 0}}}}));
  }
}

TEST_CASE("halving sends no more blocks than a ring, in a logarithmic number of rounds") {
  for (const int size : {2, 3, 7, 8, 100, 1023, 1024, 1025}) {
    const RankSchedule schedule = halving_reduce_scatter(size / 3, size);
    int sent = 0;
    std::set<int> peers;
    for (const Round& round : schedule.rounds) {
      sent += round.send.count();
      peers.insert(round.send.peer);
    }
    CHECK(sent == size - 1);
    CHECK(peers.size() == std::bit_width(static_cast<unsigned>(size - 1)));
  }
}

}  // namespace
}  // namespace gradwire
