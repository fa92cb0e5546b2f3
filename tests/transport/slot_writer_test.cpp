#include "transport/shm/slot_writer.hpp"

#include <algorithm>
#include <memory>
#include <random>
#include <vector>

#include "support/catch.hpp"
#include "transport/shm/segment.hpp"

namespace gradwire::shm {
namespace {

using Costs = std::vector<int>;

/// Plays one trial, in which each pair has the given costs, and returns what the slots after it use.
Stores winner_of(StoreContest& contest, const Costs& cached, const Costs& streamed) {
  while (!contest.is_timed()) contest.advance({});
  for (unsigned pair = 0; pair < StoreContest::pairs; ++pair) {
    REQUIRE(contest.next() == Stores::cached);
    contest.advance(Duration(cached[pair]));
    REQUIRE(contest.next() == Stores::streamed);
    contest.advance(Duration(streamed[pair]));
  }
  REQUIRE(!contest.is_timed());
  return contest.next();
}

TEST_CASE("a link streams while that is clearly faster, and one interruption does not sway it") {
  StoreContest contest;
  const Costs streamed{200, 200, 200, 200};
  CHECK(contest.next() == Stores::cached);
  CHECK(winner_of(contest, {500, 500, 500, 500}, streamed) == Stores::streamed);
  CHECK(winner_of(contest, {500, 500, 500, 500}, {200, 90000, 200, 200}) == Stores::streamed);
  CHECK(winner_of(contest, {100, 100, 100, 100}, streamed) == Stores::cached);
  CHECK(winner_of(contest, {100, 90000, 100, 100}, streamed) == Stores::cached);
  CHECK(winner_of(contest, {220, 220, 220, 220}, streamed) == Stores::cached);
}

TEST_CASE("either kind of store copies a whole slot from any address") {
  std::mt19937 random(1);
  std::vector<std::byte> source(slot_bytes + cache_line);
  std::ranges::generate(source, [&] { return static_cast<std::byte>(random()); });
  const auto slot = std::make_unique<Slot>();
  StoreContest contest;
  unsigned streamed = 0;
  for (unsigned index = 0; index < StoreContest::period; ++index) {
    const std::byte* const from = &source[index % cache_line];
    if (contest.next() == Stores::streamed) ++streamed;
    write_slot(slot->bulk.data(), from, contest);
    REQUIRE(std::equal(slot->bulk.begin(), slot->bulk.end(), from));
  }
  CHECK(streamed >= StoreContest::pairs);
}

}  // namespace
}  // namespace gradwire::shm
