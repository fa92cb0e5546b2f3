// The simulated network does what its model says, and carries a large job.

#include <sys/prctl.h>

#include <algorithm>
#include <deque>

#include "simulator/trial.hpp"
#include "support/catch.hpp"

namespace gradwire::simulator {
namespace {

using namespace std::chrono_literals;
using enum Transfer::State;

/// Messages from one process to another. A task notes when each has arrived.
struct Flow {
  Flow(Timeline& timeline, Network& network, int from, int to, std::size_t messages, std::size_t bytes,
       const Manner& manner = {})
      : links(network.join(from, to, manner)),
        sent(bytes),
        received(bytes),
        sends(messages),
        receives(messages) {
    for (std::size_t index = 0; index < messages; ++index) {
      links.first->send(sends[index] = {.bytes = sent, .envelope = {static_cast<std::byte>(index)}});
      links.second->receive(receives[index] = {.bytes = received});
    }
    timeline.wake(timeline.spawn(to, [this, &timeline](WaitSet& reasons) {
      links.second->progress() ? reasons.wake_now() : links.second->watch(reasons);
      while (arrivals.size() < receives.size() && receives[arrivals.size()].state == done)
        arrivals.push_back(to_seconds(timeline.now() - Timeline::origin));
    }));
  }

  std::pair<std::unique_ptr<Link>, std::unique_ptr<Link>> links;
  Bytes sent;
  Bytes received;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  std::vector<double> arrivals;
};

TEST_CASE("a message takes its latency and its share of both hosts' bandwidth") {
  Timeline timeline;
  Network network(timeline, {0, 0, 1, 2, 3}, {.within_host = {0ms, 1e7}, .between_hosts = {500ms, 1e6}}, 0);
  const auto [from, to, seconds] = GENERATE(std::tuple(3, 4, 1.5), std::tuple(1, 3, 2.5),  // one way out
                                            std::tuple(3, 2, 2.5),                         // one way in
                                            std::tuple(2, 0, 1.5), std::tuple(1, 0, 0.1));
  const Flow first(timeline, network, 0, 2, 1, 1'000'000);
  const Flow second(timeline, network, from, to, 1, 1'000'000);
  timeline.run_until(Timeline::origin + 5s);
  CHECK(first.arrivals.at(0) == Approx(1.5).margin(0.001));
  CHECK(second.arrivals.at(0) == Approx(seconds).margin(0.001));
}

TEST_CASE("jitter reorders messages between links, and never within one") {
  std::array<int, 2> wins{};
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Timeline timeline;
    Network network(timeline, {0, 1}, {.jitter = 1ms}, seed);
    const Flow one(timeline, network, 0, 1, 20, 1000);
    const Flow other(timeline, network, 0, 1, 20, 1000);
    timeline.run_until(Timeline::origin + 1s);
    ++wins[one.arrivals.at(19) < other.arrivals.at(19) ? 0 : 1];
    for (std::size_t index = 0; index < 20; ++index)
      REQUIRE(one.receives[index].envelope == one.sends[index].envelope);
  }
  CHECK(std::ranges::min(wins) > 0);
}

TEST_CASE("a cut holds messages back, and a send ends before its receive only if it was copied") {
  const bool is_early = GENERATE(false, true);
  const bool sender_leaves = GENERATE(false, true);
  Timeline timeline;
  Network network(timeline, {0, 1}, {}, 0);
  network.cut(0, 1);
  Flow flow(timeline, network, 0, 1, 1, 1,
            {.sends = is_early ? Manner::Sends::end_early : Manner::Sends::end_on_receipt});
  flow.sent[0] = std::byte{1};
  timeline.run_until(Timeline::origin + 1s);
  flow.links.first->progress();
  CHECK(flow.sends[0].state == (is_early ? done : pending));
  if (sender_leaves) flow.links.first.reset();
  timeline.run_until(Timeline::origin + 2s);
  CHECK(flow.receives[0].state == pending);

  network.mend(0, 1);
  timeline.run_until(Timeline::origin + 3s);
  CHECK(flow.receives[0].state == (sender_leaves && !is_early ? failed : done));
  CHECK((flow.received[0] == std::byte{1}) == (!is_early && !sender_leaves));
}

TEST_CASE("1,024 ranks join and reduce over a few links each, and all blame one that is killed") {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // or the engines' scratch, hardly touched, would fill gigabytes
  Job job(Setup::cluster(1024));
  Random random(0);
  std::deque<Trial> trials;
  for (const std::size_t count : {3, 40'000})
    trials
        .emplace_back(Case{{Collective::allreduce}, DType::bfloat16, ReduceOp::sum, 0, count}, job.size(),
                      random)
        .start(job);
  REQUIRE(job.run_until_idle());
  for (const Trial& trial : trials) CHECK_THAT(trial.shortfall(), Catch::Matchers::Equals(""));

  job[700].kill();
  trials.emplace_back(Case{}, job.size(), random).start(job);
  REQUIRE(job.run_until_idle(1500ms));
  for (int rank = 0; rank < job.size(); ++rank) {
    const Rank::Record& record = job[rank].record();
    REQUIRE(record.control_links == 19);
    REQUIRE(record.payload_links <=
            7 + 3 * 7);  // within the host, by doubling, and by halving in both directions
    if (rank != 700) REQUIRE(record.fault.value().rank == 700);
  }
}

}  // namespace
}  // namespace gradwire::simulator
