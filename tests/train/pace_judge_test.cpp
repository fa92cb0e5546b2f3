#include "train/observing/pace_judge.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.hpp"
#include "support/catch.hpp"

namespace gradwire::train {
namespace {

using Shares = std::vector<std::int64_t>;

/// Ranks whose step takes a fixed time and a time for each sample, with up to 3% of noise.
struct Team {
  struct Worker {
    double fixed = 0;
    double each = 1e-3;
  };

  Team(int ranks, PaceJudge::Options wanted, double crowding = 0.25)
      : options(with_crowding(std::move(wanted), ranks, crowding)), judge(options), workers(ranks) {
    run(2 * PaceJudge::persistence);
  }

  static PaceJudge::Options with_crowding(PaceJudge::Options options, int ranks, double crowding) {
    options.crowding.assign(ranks, crowding);
    return options;
  }

  /// Returns the mean time of a step.
  double run(std::size_t windows) {
    double total = 0;
    for (std::size_t window = 0; window < windows; ++window) {
      REQUIRE(std::reduce(shares().begin(), shares().end()) == options.batch / options.granule);
      std::vector<Timing> timings;
      for (std::size_t rank = 0; rank < workers.size(); ++rank) {
        const std::int64_t rest = rank + 1 == workers.size() ? options.batch % options.granule : 0;
        const auto samples = static_cast<double>(shares()[rank] * options.granule + rest);
        const double noise = 1 + 0.0003 * static_cast<double>(random_word(1, ++draws) % 100);
        timings.push_back({samples, noise * (workers[rank].fixed + samples * workers[rank].each)});
      }
      const double step = std::ranges::max(timings, {}, &Timing::working).working + network;
      for (Timing& timing : timings) timing.elapsed = step;
      total += step;
      std::ranges::copy(judge.observe(timings), std::back_inserter(named));
    }
    return total / static_cast<double>(windows);
  }

  [[nodiscard]] const Shares& shares() const { return judge.shares(); }

  PaceJudge::Options options;
  PaceJudge judge;
  std::vector<Worker> workers;
  double network = 0;
  std::uint64_t draws = 0;
  std::vector<PaceJudge::Laggard> named;
};

TEST_CASE("a rank that stays slow is named once, and keeps its share unless balance is wanted") {
  const int ranks = GENERATE(2, 3, 8);
  Team team(ranks, {.batch = 48});
  team.workers[1].each *= 3;
  team.run(PaceJudge::persistence - 2);
  CHECK(team.named.empty());
  team.run(100);
  REQUIRE(team.named.size() == 1);
  CHECK(team.named[0].rank == 1);
  CHECK(std::abs(team.named[0].ratio - 3) < 0.1);
  CHECK(team.shares() == Shares(ranks, 48 / ranks));
}

TEST_CASE("all ranks of a slow host are named, the slowest first") {
  Team team(4, {.batch = 64});
  team.workers[2].each *= 2;
  team.workers[3].each *= 3;
  team.run(20);
  REQUIRE(team.named.size() == 2);
  CHECK(team.named[0].rank == 3);
  CHECK(team.named[1].rank == 2);
}

TEST_CASE("hiccups change nothing, however long they are") {
  Team team(3, {.batch = 48, .balance = true});
  for (int hiccup = 0; hiccup < 20; ++hiccup) {
    team.workers[0].fixed = 10;
    team.run(1 + hiccup % 3);
    team.workers[0].fixed = 0;
    team.run(4);
    CHECK(team.shares() == Shares{16, 16, 16});
  }
  CHECK(team.named.empty());
}

TEST_CASE("a window lasts about half a second, whatever the first steps and the checkpoints take") {
  PaceJudge judge({.batch = 8, .crowding = {0.25, 0.25}});
  judge.observe(std::vector<Timing>{{4, 3, 3}, {4, 0.1, 3}});
  CHECK(judge.window() == 4);
  judge.observe(std::vector<Timing>{{4, 1. / 256, 1. / 256}, {4, 1. / 256, 5}});
  CHECK(judge.window() == 128);
  CHECK(judge.observe(std::vector<Timing>(2)).empty());
  CHECK(judge.window() == 10'000);
}

TEST_CASE("uneven and empty shares of equal ranks raise no alarm") {
  const std::int64_t batch = GENERATE(1, 3, 16, 31, 40, 41, 77);
  Team team(4, {.batch = batch, .granule = GENERATE(1, 8), .balance = true});
  const Shares even = team.shares();
  std::ranges::fill(team.workers, Team::Worker{.fixed = GENERATE(0.0, 0.005, 1.0)});
  team.run(40);
  CHECK(team.named.empty());
  CHECK(team.shares() == even);
}

TEST_CASE("ranks that outnumber the cores are not blamed for sharing one") {
  const auto names = [](double crowding, double ratio) {
    Team team(4, {.batch = 64}, crowding);
    team.workers[2].each *= ratio;
    team.run(20);
    return !team.named.empty();
  };
  CHECK(names(0.5, 1.7));
  CHECK_FALSE(names(1, 2.2));
  CHECK_FALSE(names(1.5, 2.2));
  CHECK(names(2, 3));
  CHECK_FALSE(names(4, 4));
}

TEST_CASE("a rank that holds up nobody is left alone") {
  Team team(2, {.batch = 32, .balance = true});
  SECTION("the network takes far longer") {
    team.network = 2;
    team.workers[0].each *= 3;
  }
  SECTION("the difference is microseconds") { team.workers = {{40e-6, 1e-6}, {0, 1e-6}}; }
  team.run(40);
  CHECK(team.named.empty());
  CHECK(team.shares() == Shares{16, 16});
}

TEST_CASE("shares follow the speeds, and the rank is named before they hide its slowness") {
  Team team(4, {.batch = 130, .balance = true});
  team.workers[2].each *= 1.45;  // a window in which it slowed down late
  team.run(1);
  team.workers[2].each = 4e-3;
  team.run(PaceJudge::persistence - 1);
  CHECK(std::abs(team.shares()[2] - 10) <= 1);
  REQUIRE(team.named.size() == 1);
  CHECK(std::abs(team.named[0].ratio - 4) < 0.3);
  CHECK(team.run(1000) < 1.08 * 0.040);
  CHECK(team.named.size() == 1);
}

TEST_CASE("a rank keeps a share whatever slows it, and gets all of it back when it recovers") {
  const std::int64_t granule = GENERATE(1, 8);
  const double common = GENERATE(0.0, 0.02, 0.3);
  const Team::Worker slow = GENERATE(Team::Worker{0, 0.1}, Team::Worker{2, 1e-3});
  const int rank = GENERATE(0, 3);
  CAPTURE(granule, common, slow.fixed, rank);
  Team team(4, {.batch = 99, .granule = granule, .balance = true});
  const Shares even = team.shares();
  std::ranges::fill(team.workers, Team::Worker{.fixed = common});
  team.workers[rank] = {common + slow.fixed, slow.each};
  team.run(200);
  CHECK(team.shares()[rank] == (granule == 1 ? 2 : 1));

  team.workers[rank] = {.fixed = common};
  team.run(200);
  CHECK(team.shares() == even);
  CHECK(team.named.size() == 1);
}

TEST_CASE("trials of a larger share grow rare while the rank stays slow") {
  Team team(2, {.batch = 48, .granule = 8, .balance = true});
  team.workers[1].each *= 4;
  team.run(300);
  CHECK(team.run(1000) < 1.07 * 0.040);  // five granules and one
}

TEST_CASE("a thousand ranks share a batch of any size") {
  Team team(1000, {.batch = std::int64_t{1} << 40U, .balance = true});
  team.workers[7].each *= 2;
  team.run(PaceJudge::persistence);
  CHECK(std::abs(static_cast<double>(team.shares()[7]) / static_cast<double>(team.shares()[8]) - 0.5) < 0.03);
}

}  // namespace
}  // namespace gradwire::train
