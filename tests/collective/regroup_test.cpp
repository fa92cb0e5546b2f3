// shrink() and grow() over real sockets. The simulator has the histories of faults.

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/ranks.hpp"

namespace gradwire {
namespace {

using namespace std::chrono_literals;
using testing::run_ranks;

/// Each rank's `mark`, in the order of the ranks.
std::vector<int> gather_marks(Communicator& world, int mark) {
  std::vector<int> marks(world.size());
  marks[world.rank()] = mark;
  world.allreduce(std::span{marks});
  return marks;
}

TEST_CASE("the others go on without ranks that leave or abort, down to the last") {
  const int size = GENERATE(2, 5);
  const bool first_goes = GENERATE(true, false);
  std::vector<std::vector<int>> seen;
  std::atomic<int> refusals = 0;
  run_ranks(size, [&](Communicator& world) {
    const int mark = world.rank() + 1;
    while (world.size() > 1) {
      if (world.rank() == (first_goes ? 0 : world.size() - 1)) {
        if (world.size() % 2 == 0) return world.close();
        world.abort("enough");
        refusals += error_of<Cancelled>([&] { (void)world.shrink(); }) != "no error" ? 1 : 0;
        return;
      }
      const Communicator old = std::exchange(world, [&] {
        if (error_of<PeerLost>([&] { world.barrier(); }) == "no error") throw std::logic_error("no loss");
        return world.shrink();
      }());
      const std::vector<int> marks = gather_marks(world, mark);
      if (mark == (first_goes ? size : 1)) seen.push_back(marks);
      if (world.era() != size - world.size()) throw std::logic_error("wrong era");
      (void)error_of<PeerLost>([&] { world.barrier(); });
    }
  });
  REQUIRE(std::ssize(seen) == size - 1);
  CHECK(seen.back() == std::vector{first_goes ? size : 1});
  if (size == 5) CHECK(seen.front() == (first_goes ? std::vector{2, 3, 4, 5} : std::vector{1, 2, 3, 4}));
  CHECK(refusals == (size - 1) / 2);
}

TEST_CASE("a communicator that has regrouped is dead, and so are its duplicates") {
  const int size = GENERATE(1, 3);
  std::vector<std::string> errors(3);
  run_ranks(size, [&](Communicator& world) {
    Communicator copy = world.duplicate();
    Communicator next = world.shrink();
    next.barrier();
    if (next.rank() != 0) return;
    errors = {error_of<Error>([&] { copy.barrier(); }), error_of<Error>([&] { (void)world.shrink(); }),
              std::to_string(next.size())};
  });
  CHECK_THAT(errors[0], has_text("shrink() has replaced"));
  CHECK_THAT(errors[1], has_text("regrouped already"));
  CHECK(errors[2] == std::to_string(size));
}

TEST_CASE("a part of the job cannot regroup, and a rank that shrinks alone gives up") {
  std::string of_part;
  std::string alone;
  std::latch done(1);
  run_ranks(3,
            [&](Communicator& world) {
              Communicator part = world.split(world.rank() / 2);
              if (world.rank() != 0) return done.wait();
              of_part = error_of<InvalidArgument>([&] { (void)part.shrink(); });
              alone = error_of<Timeout>([&] { (void)world.shrink(); });
              done.count_down();
            },
            {.join_timeout = 2s});
  CHECK_THAT(of_part, has_text("only some"));
  CHECK_THAT(alone, has_text("the other ranks to make the same call"));
}

TEST_CASE("a newcomer joins a running job, also in the place of its first rank 0") {
  const int founders = GENERATE(1, 3);
  const bool replaces_rank_0 = founders > 1 && GENERATE(false, true);
  const testing::ReservedPort port;
  const auto options_for = [&](int rank, bool elastic = true) {
    return ConnectOptions{.rank = rank,
                          .size = std::max(founders, rank + 1),
                          .elastic = elastic,
                          .rendezvous = port.address(),
                          .join_timeout = 60s};
  };
  const int final_size = replaces_rank_0 ? founders : founders + 1;
  std::latch running(founders);
  std::vector<std::vector<int>> marks(founders + 1);
  std::vector<std::jthread> threads;
  threads.reserve(founders + 1);
  for (int rank = 0; rank < founders; ++rank) {
    threads.emplace_back([&, rank] {
      Communicator world = Communicator::connect(options_for(rank));
      if (replaces_rank_0 && rank == 0) world.close();
      running.count_down();
      if (replaces_rank_0 && rank == 0) return;
      if (replaces_rank_0) world = world.shrink();
      for (int waiting = 0; waiting == 0; std::this_thread::sleep_for(5ms)) {
        waiting = world.newcomers();
        world.broadcast(std::span{&waiting, 1});
      }
      world = world.grow();
      marks[rank] = gather_marks(world, rank + 1);
    });
  }
  running.wait();
  if (!replaces_rank_0)
    CHECK_THAT(error_of<Error>([&] { Communicator::connect(options_for(1, false)); }),
               has_text("running already"));
  Communicator world = Communicator::connect(options_for(replaces_rank_0 ? 0 : 1));
  CHECK(world.is_newcomer());
  CHECK(world.size() == 1);
  world = world.grow();
  CHECK(!world.is_newcomer());
  CHECK(world.rank() == final_size - 1);
  const std::vector<int> own = gather_marks(world, 99);
  threads.clear();
  CHECK(own == marks[founders - 1]);
  CHECK(own.front() == (replaces_rank_0 ? 2 : 1));
  CHECK(own.back() == 99);
}

}  // namespace
}  // namespace gradwire
