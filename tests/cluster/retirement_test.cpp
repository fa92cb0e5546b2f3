// How a job loses servers, in orders of events that real processes would seldom show.

#include "cluster/simulated_job.hpp"
#include "support/catch.hpp"

namespace gradwire::testing {
namespace {

using namespace std::chrono_literals;

constexpr int workers = 12;
constexpr int server(int number) { return workers + number; }

struct ServedJob : Job {
  explicit ServedJob(int servers = 4, int replicas = 2) : Job(workers, servers, replicas) { run_for(1s); }

  Membership& operator[](int rank) { return *ranks[rank].membership; }
  [[nodiscard]] std::string fault_of(int rank) const {
    return ranks[rank].membership->fault().value().message;
  }

  /// Whether all that still run have no fault, and have retired just these servers.
  [[nodiscard]] bool goes_on_without(const std::set<int>& retired) const {
    for (int rank = 0; rank < roster.size(); ++rank) {
      if (!ranks[rank].membership || ranks[rank].stopped || retired.contains(rank)) continue;
      const Retirements& known = ranks[rank].membership->retirements();
      if (ranks[rank].membership->fault() || known.count() != retired.size()) return false;
      if (!std::ranges::all_of(retired, [&](int each) { return known.contains(each); })) return false;
    }
    return true;
  }
};

TEST_CASE("without replicas, a lost server fails the job even between calls") {
  ServedJob job(2, 1);
  const int way = GENERATE(0, 1, 2);
  if (way == 1) job[server(1)].leave();
  if (way == 2) job[server(1)].resign("aborted: no memory");
  job.ranks[server(1)].membership.reset();
  job.run_for(100ms);
  CHECK(job.verdicts() == Verdicts{"lost server 1"});
  CHECK_THAT(job.fault_of(server(0)), has_text(std::array{"killed", "gw::serve()", "no memory"}[way]));
}

TEST_CASE("a server that is killed, leaves or aborts is retired at once, with one warning") {
  ServedJob job;
  const int way = GENERATE(0, 1, 2);
  if (way == 1) job[server(1)].leave();
  if (way == 2) job[server(1)].resign("aborted");
  if (way != 2) job.ranks[server(1)].membership.reset();
  job.run_for(100ms);
  CHECK(job.goes_on_without({server(1)}));
  job.run_for(20s);
  CHECK(job.goes_on_without({server(1)}));
  CHECK_THAT(job[0].take_warnings().at(0), has_text("going on without server 1 (), with one copy"));
  for (Rank& rank : job.ranks) CHECK((!rank.membership || rank.membership->take_warnings().empty()));
}

TEST_CASE("servers are retired until a shard would have no copy") {
  ServedJob job;
  job.ranks[server(0)].membership.reset();
  job.ranks[server(2)].membership.reset();
  job.run_for(100ms);
  CHECK(job.goes_on_without({server(0), server(2)}));
  job.ranks[server(3)].membership.reset();
  job.run_for(100ms);
  CHECK(job.verdicts() == Verdicts{"lost server 3"});
  CHECK_THAT(job.fault_of(5), has_text("last copy of shard 2"));
}

TEST_CASE("two workers that each retire one holder of a shard fail the job") {
  ServedJob job;
  job[2].suspect(server(0), "broke", job.now);
  job[9].suspect(server(1), "broke", job.now);
  for (const int peer : neighbours_of(2, workers)) job.cut(2, peer);
  job.run_for(700ms);
  CHECK((job[2].retirements().contains(server(0)) && job[9].retirements().contains(server(1))));
  for (const int peer : neighbours_of(2, workers)) job.cut(2, peer, false);
  job.run_for(1s);
  for (int rank = 0; rank < workers; ++rank) CHECK_THAT(job.fault_of(rank), has_text("last copy of shard 0"));
}

TEST_CASE("a stopped server is retired at the peer timeout, learns it when it wakes, and is not heard") {
  ServedJob job;
  job.ranks[server(2)].stopped = true;
  job.run_for(3400ms);
  CHECK(job.goes_on_without({}));
  job.run_for(1s);
  CHECK(job.goes_on_without({server(2)}));
  job.ranks[server(2)].stopped = false;
  if (GENERATE(false, true)) {
    job[server(2)].raise({.message = "too late"});
    job.run_for(1s);
  } else {
    job.run_for(100ms);
    CHECK_THAT(job.fault_of(server(2)), has_text("server 2 () was replaced, and the job goes on"));
    CHECK_FALSE(job[server(2)].workers_have_left());
  }
  CHECK(job.goes_on_without({server(2)}));
}

TEST_CASE("a replica takes over only when every worker that is left has retired the primary") {
  ServedJob job;
  job.ranks[7].stopped = true;
  job.ranks[server(0)].membership.reset();
  job.run_for(2s);
  CHECK(job[6].retirements().count() == 1);
  CHECK(job[server(1)].retirements().count() == 0);
  SECTION("because the last has woken") { job.ranks[7].stopped = false; }
  SECTION("because the last has left") {
    job[7].leave();
    job.ranks[7].membership.reset();
  }
  job.run_for(100ms);
  CHECK(job.goes_on_without({server(0)}));
}

TEST_CASE("a server that one worker cannot reach or hear is retired by all") {
  ServedJob job;
  SECTION("a payload link, at the worker") { job[5].suspect(server(3), "broke", job.now); }
  SECTION("a payload link, at the server") { job[server(3)].suspect(5, "broke", job.now); }
  SECTION("the server's heartbeats") { job.cut(server(3), 5); }
  SECTION("the worker's heartbeats") { job.cut(5, server(3)); }
  job.run_for(7s);
  CHECK(job.goes_on_without({server(3)}));
  CHECK(job[server(3)].fault());
}

TEST_CASE("a server that hears no worker gives up alone") {
  ServedJob job;
  for (int rank = 0; rank < workers; ++rank) job.cut(rank, server(1));
  job.run_for(7s);
  CHECK_THAT(job.fault_of(server(1)), has_text("server 1 has heard nothing from it"));
  CHECK(job.goes_on_without({server(1)}));
}

TEST_CASE("a stopped worker is blamed, and not the servers that miss it too") {
  ServedJob job;
  job.ranks[4].stopped = true;
  job.run_for(100ms);
  if (GENERATE(false, true)) job[server(0)].suspect(4, "retries exhausted", job.now);
  job.run_for(7s);
  CHECK(job.verdicts() == Verdicts{"lost rank 4"});
  CHECK(job[0].retirements().count() == 0);
}

TEST_CASE("a broken link between servers costs the higher one, unless the workers find a better cause") {
  ServedJob job;
  SECTION("both are alive") {
    const int ends = GENERATE(1, 2, 3);
    if ((ends & 1) != 0) job[server(1)].suspect(server(2), "broke", job.now);
    if ((ends & 2) != 0) job[server(2)].suspect(server(1), "broke", job.now);
    job.run_for(4500ms);
    CHECK(job.goes_on_without({}));
    job.run_for(2s);
    CHECK(job.goes_on_without({server(2)}));
    CHECK_THAT(job.fault_of(server(2)), has_text("replaced, and the job goes on") && has_text("broke"));
  }
  SECTION("the lower one is silent") {
    job.ranks[server(1)].stopped = true;
    job[server(2)].suspect(server(1), "broke", job.now);
    job.run_for(10s);
    CHECK(job.goes_on_without({server(1)}));
  }
}

TEST_CASE("servers learn when the last worker has left, in whichever way") {
  ServedJob job(2, 1);
  for (int rank = 0; rank < workers; ++rank) {
    CHECK_FALSE(job[server(0)].workers_have_left());
    if (rank % 2 == 0) job[rank].leave();
    job.ranks[rank].membership.reset();
    job.run_for(1s);
  }
  CHECK((job[server(0)].workers_have_left() && job[server(1)].workers_have_left()));
}

}  // namespace
}  // namespace gradwire::testing
