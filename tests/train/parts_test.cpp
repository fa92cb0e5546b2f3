#include "support/catch.hpp"
#include "support/errors.hpp"
#include "train/schedule.hpp"
#include "train/setup/core_share.hpp"
#include "train/step/buckets.hpp"

using namespace gradwire;
using namespace gradwire::train;

namespace {

// Four parameters of 64 bytes, the last one first.
const std::vector<Extent> extents{{48, 16}, {32, 16}, {16, 16}, {0, 16}};

std::vector<Extent> drain(BucketQueue& queue) {
  std::vector<Extent> buckets;
  while (const auto bucket = queue.pop()) buckets.push_back(bucket->extent);
  return buckets;
}

}  // namespace

TEST_CASE("buckets leave in the arena's order, whatever order their gradients are finished in") {
  BucketQueue queue(extents, {true, true, true, true}, 128);
  for (int step = 0; step < 2; ++step) {
    queue.restart();
    for (const std::size_t parameter : {0, 1, 3}) queue.mark_ready(parameter);
    CHECK(drain(queue).empty());
    queue.mark_ready(2);
    CHECK(drain(queue) == std::vector<Extent>{{0, 32}, {32, 32}});
  }
}

TEST_CASE("no bucket covers a frozen parameter") {
  BucketQueue queue(extents, {true, true, false, true}, 1 << 20);
  CHECK(!queue.awaits(2));
  for (const std::size_t parameter : {0, 1, 3}) queue.mark_ready(parameter);
  CHECK(drain(queue) == std::vector<Extent>{{0, 16}, {32, 32}});
}

TEST_CASE("the rate rises in a line and falls along a cosine") {
  const Schedule schedule{.warmup_steps = 4, .decay = Schedule::Decay::cosine, .total_steps = 10};
  CHECK(rate_share(schedule, 0) == 0.25);
  CHECK(rate_share(schedule, 3) == 1);
  CHECK(rate_share(schedule, 4) == 1);
  CHECK(rate_share(schedule, 6) == Approx(0.75));
  CHECK(rate_share(schedule, 9) > 0);
  CHECK(rate_share(schedule, 10) == 0);
  CHECK(rate_share({.warmup_steps = 4}, 1000) == 1);
  CHECK_THAT(error_of([] { rate_share({.decay = Schedule::Decay::cosine}, 0); }), has_text("total_steps"));
}

TEST_CASE("a host's cores are shared among its ranks") {
  const std::vector<int> six{0, 1, 2, 3, 4, 5};
  const auto threads_of_first = [](const std::vector<CoreClaim>& all) { return fair_threads(all[0], all); };
  const CoreClaim whole{"a", "box", six, 6};

  CHECK(threads_of_first({whole}) == 6);
  CHECK(threads_of_first({whole, whole, whole}) == 2);
  CHECK(threads_of_first(std::vector(7, whole)) == 1);
  SECTION("after a core for each server") {
    const CoreClaim limited{"a", "box", six, 3};
    CHECK(fair_threads(whole, std::vector(2, whole), std::vector(2, whole)) == 2);
    CHECK(fair_threads(whole, {&whole, 1}, std::vector<CoreClaim>{{"a", "box", {5}}, {"b", "box", six}}) ==
          5);
    CHECK(fair_threads(limited, {&limited, 1}, {&limited, 1}) == 2);
  }
  SECTION("a machine's cores are those that any process may use, within the quotas") {
    const CoreClaim limited{"a", "box", six, 2};
    CHECK(cores_of("a", {{{"a", "box", {0}}, {"b", "box", six, 6}}, {{"a", "box", {1}}}}) == 2);
    CHECK(cores_of("a", {{whole, whole}}) == 6);
    CHECK(cores_of("a", {{limited, limited, {"a", "other", six, 1}}}) == 3);
  }
  SECTION("not with another machine of the same name") {
    CHECK(threads_of_first({whole, {"b", "box", six, 6}}) == 6);
  }
  SECTION("with another container on the same machine") {
    CHECK(threads_of_first({whole, {"a", "other", six, 6}}) == 3);
  }
  SECTION("not where ranks are pinned apart") {
    CHECK(threads_of_first({{"a", "box", {0, 1, 2}, 3}, {"a", "box", {3, 4, 5}, 3}}) == 3);
  }
  SECTION("a quota is shared within its container alone") {
    CHECK(threads_of_first({{"a", "box", six, 2}, {"a", "box", six, 2}}) == 1);
    CHECK(threads_of_first({{"a", "box", six, 2}, {"a", "other", six, 2}}) == 2);
  }
}
