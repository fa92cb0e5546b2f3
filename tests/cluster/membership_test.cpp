// Failure detection among many ranks, on one thread, with a clock and links that the test owns.

#include "cluster/simulated_job.hpp"
#include "support/catch.hpp"

namespace gradwire::testing {
namespace {

using namespace std::chrono_literals;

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
  for (int rank = 0; rank < job.roster.size(); ++rank) {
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

TEST_CASE("waits in a part of the job are explained, also if its ranks were no neighbours") {
  Job job;
  job.run_for(1s);
  const std::vector<int> members{30, 3, 17};
  std::array<Caller, 3> callers;
  for (int rank = 0; rank < 3; ++rank) {
    callers[rank].group = {members, rank};
    job.ranks[members[rank]].membership->open(2, callers[rank], callers[rank].group, job.now);
  }
  job.join_newcomers();
  callers[0].doing = callers[1].doing = {.started = 1, .last_call = "allgather #1"};
  const auto warning_of = [&](int rank) { return job.ranks[rank].membership->take_warnings().at(0); };

  SECTION("a late rank, to those who wait for it and to those who wait for them") {
    for (int rank = 0; rank < job.roster.size(); ++rank) {
      if (rank != 3) job.ranks[rank].doing = {.started = 1, .last_call = "barrier #1"};
    }
    job.run_for(5s);
    CHECK_THAT(warning_of(3), has_text("in allgather #1 for rank 17 (), which waits in barrier #1"));
    CHECK_THAT(warning_of(8), has_text("in barrier #1 for rank 3 (), which waits in allgather #1 on a "
                                       "communicator of other ranks, for rank 17 ()"));
  }
  SECTION("another call") {
    callers[2].doing = {.started = 1, .last_call = "barrier #1"};
    job.run_for(1s);
    for (const std::string& verdict : job.verdicts())
      CHECK_THAT(verdict, has_text("rank 17 called barrier #1"));
  }
  SECTION("a rank that has closed it") {
    job.ranks[17].membership->close(2);
    job.run_for(1s);
    CHECK(job.verdicts() == Verdicts{"lost rank 17"});
  }
  SECTION("a rank that has exited is missed only in its own part") {
    job.ranks[4].membership.reset();
    job.run_for(2s);
    CHECK(job.verdicts() == Verdicts{"none"});
    job.ranks[17].membership.reset();
    job.run_for(1s);
    CHECK(job.verdicts() == Verdicts{"lost rank 17"});
  }
}

}  // namespace
}  // namespace gradwire::testing
