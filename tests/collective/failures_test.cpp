// What each rank is told when something goes wrong, with ranks as threads. tests/process has the failures
// that need real processes.

#include <atomic>
#include <latch>
#include <thread>

#include <gradwire/error.hpp>

#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"

namespace gradwire::testing {
namespace {

using namespace std::chrono_literals;

template <class T = float>
Body allreduce_of(std::size_t count, ReduceOp op = ReduceOp::sum) {
  return [=](Communicator& world) {
    std::vector<T> values(count);
    world.allreduce(std::span{values}, op);
  };
}

Body broadcast_from(int root, std::size_t count) {
  return [=](Communicator& world) {
    std::vector<float> values(count);
    world.broadcast(std::span{values}, root);
  };
}

TEST_CASE("a call that differs on one rank is a mismatch on all, and both calls are named",
          "[each transport]") {
  struct Case {
    Body usual;
    Body odd;
    std::string usual_text;
    std::string odd_text;
  };
  const Body gather = [](Communicator& world) { world.allgather(std::span<float>{}); };
  const std::array cases{
      Case{allreduce_of(10), allreduce_of(11), "sum of 10 float32", "sum of 11 float32"},
      Case{allreduce_of(10), allreduce_of(0), "sum of 10 float32", "sum of 0 float32"},
      Case{allreduce_of(900'000), allreduce_of(3), "sum of 900000 float32", "sum of 3 float32"},
      Case{allreduce_of(900'000), allreduce_of<int>(900'000), "900000 float32", "900000 int32"},
      Case{allreduce_of(10), allreduce_of(10, ReduceOp::max), "sum of", "max of"},
      Case{broadcast_from(0, 5), broadcast_from(1, 5), "from root 0", "from root 1"},
      Case{gather, &Communicator::barrier, "allgather #1", "barrier #1"},
  };
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const int size = GENERATE(2, 5);
  for (const Case& each : cases) {
    const auto body = [&](Communicator& world) { (world.rank() == size - 1 ? each.odd : each.usual)(world); };
    for (const std::string& outcome : outcomes_of(size, body, {.transport = transport})) {
      CHECK_THAT(outcome, has_text("Mismatch: ") && has_text(each.usual_text) && has_text(each.odd_text));
    }
  }
}

TEST_CASE("a call that one rank had refused cannot pair with its next call") {
  const auto body = [](Communicator& world) {
    if (world.rank() == 1) EXPECT(outcome_of([&] { broadcast_from(7, 1)(world); }) != "ok");
    broadcast_from(0, 1)(world);
  };
  for (const std::string& outcome : outcomes_of(2, body)) {
    CHECK_THAT(outcome, has_text("Mismatch") && has_text("broadcast #1") && has_text("broadcast #2"));
  }
}

TEST_CASE("bad arguments are refused, and the communicator goes on") {
  std::vector<std::string> said;
  std::mutex one_at_a_time;
  run_ranks(2, [&](Communicator& world) {
    std::array<double, 3> values{1, 2, 3};
    const std::array outcomes{
        outcome_of([&] { world.allgather(std::span{values}); }),
        outcome_of([&] { world.broadcast(std::span{values}, -1); }),
        outcome_of([&] {
          world.allreduce({nullptr, 3, DType::int8});
        }),
        outcome_of([&] {
          world.allreduce({reinterpret_cast<char*>(values.data()) + 1, 1, DType::float32});
        }),
        outcome_of([&] {
          world.allreduce({values.data(), std::size_t{1} << 62, DType::float64});
        }),
        outcome_of([&] {
          // GCC 12's ThreadSanitizer never wakes a thread that waits for a static whose initializer throws.
          const std::scoped_lock lock(one_at_a_time);
          world.allreduce({values.data(), 3, DType::float64, {Device::Kind::cuda}});
        }),
    };
    if (world.rank() == 0) said.assign(outcomes.begin(), outcomes.end());
    world.allreduce(std::span{values});
    EXPECT(values[2] == 6);
  });
  const std::array causes{
      "3 elements do not divide among 2", "root is -1", "null", "not aligned", "do not fit", "cuda:0"};
  for (std::size_t i = 0; i < causes.size(); ++i) {
    CHECK_THAT(said.at(i), has_text("InvalidArgument") && has_text(causes.at(i)));
  }
  CHECK_THROWS_WITH(Communicator::connect({.size = 1}).allocate(std::size_t{1} << 60), has_text("more than"));
}

TEST_CASE("abort reaches all ranks and all duplicates, and the error stays") {
  std::latch duplicated(7);
  const auto outcomes = outcomes_of(7, [&](Communicator& world) {
    Communicator copy = world.duplicate();
    duplicated.arrive_and_wait();
    if (world.rank() == 4) world.abort("the disk is full");
    EXPECT(outcome_of([&] { copy.barrier_async().wait(); }) != "ok");
    world.barrier();
  });
  for (int rank = 0; rank < 7; ++rank) {
    CHECK_THAT(outcomes[rank],
               has_text(rank == 4 ? "Cancelled" : "PeerLost 4") && has_text("the disk is full"));
  }
}

TEST_CASE("a rank that leaves too early is named by all") {
  const bool after_a_call = GENERATE(false, true);
  const auto outcomes = outcomes_of(7, [&](Communicator& world) {
    if (after_a_call) world.barrier();
    if (world.rank() != 3) allreduce_of(100'000)(world);
  });
  for (int rank = 0; rank < 7; ++rank) {
    CHECK_THAT(outcomes[rank], has_text(rank == 3 ? "ok" : "lost rank 3 ("));
  }
}

TEST_CASE("a rank that closes a duplicate too early is named") {
  std::latch done(2);
  const auto outcomes = outcomes_of(2, [&](Communicator& world) {
    Communicator copy = world.duplicate();
    if (world.rank() == 1) copy.close();
    const std::string outcome = outcome_of([&] { copy.barrier(); });
    done.arrive_and_wait();
    EXPECT(outcome.starts_with(world.rank() == 0 ? "PeerLost 1" : "Cancelled"));
  });
  CHECK(outcomes == std::vector<std::string>{"ok", "ok"});
}

TEST_CASE("ranks that leave right after their last call fail nobody", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  for (int round = 0; round < 8; ++round) {
    CHECK_NOTHROW(run_ranks(4, round % 2 == 0 ? broadcast_from(round % 3, 400'000) : allreduce_of(5),
                            {.transport = transport}));
  }
  CHECK_NOTHROW(run_ranks(6, [](Communicator&) {}));
}

TEST_CASE("close from another thread ends calls in flight") {
  std::latch cancelled(1);
  const auto outcomes = outcomes_of(2, [&](Communicator& world) {
    if (world.rank() == 1) return cancelled.wait();
    std::vector<float> values(1'000'000);
    Work queued = world.allreduce_async(std::span{values});
    const std::jthread closer([&] {
      std::this_thread::sleep_for(30ms);
      world.close();
    });
    const std::string blocked = outcome_of([&] { world.barrier(); });
    cancelled.count_down();
    EXPECT(blocked.starts_with("Cancelled"));
    queued.wait();
  });
  CHECK_THAT(outcomes[0], has_text("Cancelled: allreduce #1: the communicator is closed"));
}

TEST_CASE("an interrupt ends a wait, in a call and in connect") {
  std::atomic<bool> pressed = false;
  std::latch interrupted(1);
  std::array<std::string, 2> outcomes;
  const auto body = [&](Communicator& world) {
    if (world.rank() == 1) interrupted.wait();
    pressed = true;
    outcomes.at(world.rank()) = outcome_of([&] { world.barrier(); });
    if (world.rank() == 0) interrupted.count_down();
  };
  run_unlike_ranks(2, body, [&](int rank) {
    return ConnectOptions{.interrupted = [&, rank] { return rank == 0 && pressed; }};
  });
  CHECK_THAT(outcomes[0], has_text("Cancelled: barrier #1: interrupted"));
  CHECK_THAT(outcomes[1], has_text("PeerLost 0") && has_text("interrupted"));

  const ReservedPort port;
  CHECK_THROWS_AS(
      Communicator::connect(
          {.rank = 0, .size = 2, .rendezvous = port.address(), .interrupted = [] { return true; }}),
      Cancelled);
}

TEST_CASE("an interrupt ends a loop of quick calls") {
  std::atomic<bool> pressed = false;
  const Body loop = [&](Communicator& world) {
    for (int call = 0; call < 30'000; ++call) {
      if (call == 3) pressed = true;
      if (world.rank() == 1) std::this_thread::sleep_for(1ms);
      world.barrier();
    }
  };
  for (const std::string& outcome : outcomes_of(2, loop, {.interrupted = [&] { return pressed.load(); }})) {
    CHECK_THAT(outcome, has_text("interrupted"));
  }
}

TEST_CASE("an exception does not wait for a call that another rank has yet to make") {
  std::latch thrown(1);
  const auto outcomes = outcomes_of(2, [&](Communicator& world) {
    if (world.rank() == 1) {
      thrown.wait();
    } else {
      EXPECT(outcome_of([&] {
               const Work work = world.barrier_async();
               throw InvalidArgument("mine");
             }) == "InvalidArgument: mine");
      thrown.count_down();
    }
    world.barrier();
    world.barrier();
  });
  CHECK_THAT(outcomes[1], has_text("PeerLost 0") && has_text("an exception was thrown during barrier #1"));
}

TEST_CASE("ranks that wait on different communicators are told so") {
  const Body cross = [](Communicator& world) {
    Communicator copy = world.duplicate();
    (world.rank() == 0 ? world : copy).barrier();
  };
  for (const std::string& outcome : outcomes_of(2, cross, {.stall_timeout = 3s})) {
    CHECK_THAT(outcome, has_text("Timeout") && has_text("on another communicator"));
  }
}

TEST_CASE("a named transport that cannot join two ranks fails all of them") {
  const auto apart = [](int rank) {
    return ConnectOptions{.transport = "shm", .host_id = std::to_string(rank)};
  };
  CHECK_THROWS_WITH(run_unlike_ranks(2, &Communicator::barrier, apart),
                    has_text("shm") && has_text("another host"));
  const auto at_odds = [](int rank) { return ConnectOptions{.transport = rank == 0 ? "tcp" : "shm"}; };
  CHECK_THROWS_WITH(run_unlike_ranks(2, &Communicator::barrier, at_odds),
                    has_text("which offers tcp") && has_text("which offers shm"));
}

TEST_CASE("options that cannot be used are refused before anything is opened") {
  const auto outcome = [](const ConnectOptions& options) {
    return outcome_of([&] { Communicator::connect(options); });
  };
  CHECK_THAT(outcome({.rank = 2, .size = 2}), has_text("rank 2 is outside"));
  CHECK_THAT(outcome({.rank = 0, .size = 0}), has_text("must be 1 to 65536"));
  CHECK_THAT(outcome({.size = 1, .transport = "pigeon"}), has_text("auto, rdma, shm, tcp, verbs, ucx"));
  CHECK_THAT(outcome({.size = 1, .peer_timeout = 0s}), has_text("peer_timeout"));
  CHECK_THAT(outcome({.size = 1, .job = std::string(256, 'j')}), has_text("limit is 255"));
  CHECK_THAT(outcome({.rank = 0, .size = 2, .rendezvous = "localhost"}), has_text("host:port"));
  CHECK_THAT(
      outcome(
          {.rank = 0, .size = 2, .rendezvous = ReservedPort().address(), .network_interface = "nowhere0"}),
      has_text("nowhere0") && has_text("usable: "));
}

}  // namespace
}  // namespace gradwire::testing
