// Send and receive, with ranks as threads. tests/process has the failures that need real processes.

#include <atomic>
#include <latch>
#include <random>
#include <thread>

#include <fmt/format.h>

#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"
#include "support/wait_until.hpp"

namespace gradwire::testing {
namespace {

using namespace std::chrono_literals;

/// Shared memory does not take this many elements before their receive is posted.
constexpr std::size_t large = 1'000'000;

int value_at(int tag, std::size_t index) { return tag * 1'000'003 + static_cast<int>(index % 999'983); }

void fill(std::span<int> values, int tag) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = value_at(tag, i);
}

bool holds(std::span<const int> values, int tag) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] != value_at(tag, i)) return false;
  }
  return true;
}

void send(Communicator& world, int peer, std::size_t count = 3, int tag = 1) {
  std::vector<int> values(count);
  fill(values, tag);
  world.send(std::span<const int>(values), peer);
}

void receive(Communicator& world, int peer, std::size_t count = 3, int tag = 1) {
  std::vector<int> values(count, -1);
  world.receive(std::span(values), peer);
  EXPECT(holds(values, tag));
}

/// A small send can succeed until the news of a failure has arrived.
void keep_sending(Communicator& world, int peer) {
  for (int attempt = 0; attempt < 3000; ++attempt, std::this_thread::sleep_for(10ms)) send(world, peer);
}

TEST_CASE("messages of any size go round a ring, and are counted", "[each transport]") {
  constexpr std::array<std::size_t, 8> counts{0, 1, 6, 257, 8193, 65'536, 65'537, 1'200'001};
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const int size = GENERATE(2, 3);
  CAPTURE(transport, size);
  const auto body = [&](Communicator& world) {
    const int next = (world.rank() + 1) % size;
    const int previous = (world.rank() + size - 1) % size;
    const std::size_t room = 2 * counts.back() + 1;
    const RegisteredMemory memory = world.allocate(room * sizeof(int));
    std::vector<int> plain(room);
    std::uint64_t bytes = 0;
    for (const std::size_t count : counts) {
      // Each of the two ends is registered or not.
      for (int turn = 0; turn < 4; ++turn) {
        const std::span<int> out = (turn % 2 == 0 ? memory.as<int>() : plain).first(count);
        const std::span<int> in = (turn / 2 == 0 ? memory.as<int>() : plain).last(count + 1);
        fill(out, 4 * world.rank() + turn);
        in.back() = -7;
        Work work = world.receive_async(in.first(count), previous);
        world.send(out, next);
        work.wait();
        EXPECT(holds(in.first(count), 4 * previous + turn) && in.back() == -7);
        EXPECT(holds(out, 4 * world.rank() + turn));
        bytes += count * sizeof(int);
      }
    }
    EXPECT(world.traffic().sent_bytes == bytes && world.traffic().received_bytes == bytes);

    const std::uint64_t staged = world.traffic().staged_bytes;
    Work work = world.send_async(memory.as<int>().first(counts.back()), next);
    world.receive(memory.as<int>().last(counts.back()), previous);
    work.wait();
    EXPECT(world.traffic().staged_bytes == staged);
  };
  REQUIRE_NOTHROW(run_ranks(size, body, {.transport = transport}));
}

TEST_CASE("messages keep their order for each pair, and wait for no other call", "[each transport]") {
  constexpr int size = 4;
  constexpr int rounds = 6;
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const auto tag_of = [](int sender, int receiver, int round) {
    return (sender * size + receiver) * rounds + round;
  };
  const auto count_of = [](int tag) { return std::size_t{1} << (tag * 7 % 19); };
  const auto body = [&](Communicator& world) {
    // Each rank shuffles its calls in its own way. Below `size` a stream sends, and above it receives.
    const int self = world.rank();
    std::vector<int> streams;
    for (int stream = 0; stream < 2 * size; ++stream) {
      if (stream != size + self) streams.insert(streams.end(), rounds, stream);
    }
    std::mt19937 random(self);
    std::ranges::shuffle(streams, random);
    std::array<int, 2 * size> made{};
    std::vector<std::pair<int, std::vector<int>>> buffers;
    std::vector<Work> works;
    for (const int stream : streams) {
      const int peer = stream % size;
      const int round = made.at(stream)++;
      if (peer == self) {
        works.push_back(world.barrier_async());
        continue;
      }
      const int tag = stream < size ? tag_of(self, peer, round) : tag_of(peer, self, round);
      const std::span<int> values = buffers.emplace_back(tag, count_of(tag)).second;
      if (stream < size) fill(values, tag);
      works.push_back(stream < size ? world.send_async(values, peer) : world.receive_async(values, peer));
    }
    std::ranges::shuffle(works, random);
    for (Work& work : works) work.wait();
    for (const auto& [tag, values] : buffers) EXPECT(holds(values, tag));
  };
  REQUIRE_NOTHROW(run_ranks(size, body, {.transport = transport}));
}

TEST_CASE("a message passes a collective, and a collective a message") {
  const auto body = [](Communicator& world) {
    std::vector<int> values(large);
    if (world.rank() == 0) {
      Work barrier = world.barrier_async();
      receive(world, 1);
      fill(values, 5);
      Work message = world.send_async(std::span(values), 1);
      barrier.wait();
      world.barrier();
      wait_until([&] { return message.done(); });
    } else {
      send(world, 0);
      world.barrier();
      world.barrier();
      receive(world, 0, large, 5);
    }
  };
  REQUIRE_NOTHROW(run_ranks(2, body));
}

TEST_CASE("one thread may wait for a message while another makes calls") {
  const auto body = [](Communicator& world) {
    if (world.rank() == 1) {
      for (int round = 0; round < 20; ++round) receive(world, 0, 100'000, round);
      return send(world, 0);
    }
    std::vector<int> last(3);
    Work work = world.receive_async(std::span(last), 1);
    std::jthread waiter([&] { outcome_of([&] { work.wait(); }); });
    for (int round = 0; round < 20; ++round) send(world, 1, 100'000, round);
    waiter.join();
    EXPECT(holds(last, 1));
  };
  REQUIRE_NOTHROW(run_ranks(2, body));
}

TEST_CASE("duplicates and splits have messages of their own, and small sends need no receive",
          "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const auto body = [](Communicator& world) {
    Communicator copy = world.duplicate();
    Communicator part = world.split(world.rank() % 2, -world.rank());
    const int twin = (world.rank() + 2) % 4;
    send(world, twin, 3, 10 + world.rank());
    send(copy, twin, 4, 20 + world.rank());
    send(part, 1 - part.rank(), 5, 30 + world.rank());
    receive(part, 1 - part.rank(), 5, 30 + twin);
    receive(copy, twin, 4, 20 + twin);
    receive(world, twin, 3, 10 + twin);
    EXPECT(copy.traffic().sent_bytes == 16 && part.traffic().received_bytes == 20);
    world.barrier();
  };
  REQUIRE_NOTHROW(run_ranks(4, body, {.transport = transport}));
}

// Of six ranks, 0 and 3 are not neighbours. The other four leave at once.
void run_strangers(int first, const Body& first_body, const Body& second_body,
                   const ConnectOptions& options = {}) {
  run_ranks(
      6,
      [&](Communicator& world) {
        if (world.rank() == first) first_body(world);
        if (world.rank() == 3 - first) second_body(world);
      },
      options);
}

TEST_CASE("small messages are received after their sender has left") {
  const std::string transport = GENERATE("shm", "tcp");
  const int sender = GENERATE(0, 3);
  std::latch left(1);
  const Body send_and_leave = [&](Communicator& world) {
    const std::string outcome = outcome_of([&] {
      for (int tag = 0; tag < 5; ++tag) send(world, 3 - sender, 100, tag);
    });
    world.close();
    left.count_down();
    EXPECT(outcome == "ok");
  };
  std::string one_too_many;
  const Body receive_late = [&](Communicator& world) {
    left.wait();
    receive(world, sender, 100, 0);
    std::this_thread::sleep_for(300ms);  // several heartbeats
    for (int tag = 1; tag < 5; ++tag) receive(world, sender, 100, tag);
    one_too_many = outcome_of([&] { receive(world, sender); });
  };
  REQUIRE_NOTHROW(
      run_strangers(sender, send_and_leave, receive_late, {.transport = transport, .stall_timeout = 20s}));
  const std::string rank = std::to_string(sender);
  CHECK_THAT(one_too_many,
             has_text("PeerLost " + rank + ": receive #6 from rank " + rank + ": lost rank " + rank));
}

TEST_CASE("a peer that has closed the communicator or left is named") {
  const int deserter = GENERATE(0, 3);
  const bool leaves = GENERATE(false, true);
  const bool sends = GENERATE(false, true);
  CAPTURE(deserter, leaves, sends);
  std::latch duplicated(6);
  std::latch gone(1);
  std::latch told(1);
  std::string outcome;
  run_ranks(6, [&](Communicator& world) {
    Communicator copy = world.duplicate();
    duplicated.arrive_and_wait();
    if (world.rank() == deserter) {
      copy.close();
      if (leaves) world.close();
      gone.count_down();
      told.wait();
    } else if (world.rank() == 3 - deserter) {
      gone.wait();
      outcome = outcome_of([&] { sends ? send(copy, deserter) : receive(copy, deserter); });
      told.count_down();
    }
  });
  const std::string rank = std::to_string(deserter);
  CHECK_THAT(outcome, has_text("PeerLost " + rank +
                               (sends ? ": send #1 to rank " : ": receive #1 from rank ") + rank));
  CHECK_THAT(outcome, has_text(leaves ? "has left the job" : "it closed the communicator"));
}

TEST_CASE("small sends do not go on vanishing once their receiver has left") {
  const auto outcomes = outcomes_of(
      2, [](Communicator& world) { world.rank() == 0 ? keep_sending(world, 1) : receive(world, 0); });
  CHECK_THAT(outcomes[0], has_text("PeerLost 1") && has_text("it closed the communicator"));
  CHECK(outcomes[1] == "ok");
}

TEST_CASE("a message that differs fails its receiver and then its sender", "[each transport]") {
  struct Case {
    std::size_t sent;
    std::size_t expected;
    DType dtype;
  };
  const std::string transport = GENERATE(from_range(candidate_transports()));
  int sender = 0;
  for (const Case& each : {Case{10, 11, DType::int32}, Case{10, 0, DType::int32}, Case{0, 10, DType::int32},
                           Case{900'000, 3, DType::int32}, Case{10, 10, DType::float32}}) {
    sender = 3 - sender;
    std::array<std::string, 2> outcomes;
    const Body sending = [&](Communicator& world) {
      outcomes[0] = outcome_of([&] {
        send(world, 3 - sender, each.sent);
        keep_sending(world, 3 - sender);
      });
    };
    const Body receiving = [&](Communicator& world) {
      std::vector<int> room(each.expected);
      outcomes[1] = outcome_of([&] { world.receive({room.data(), room.size(), each.dtype}, sender); });
    };
    run_strangers(sender, sending, receiving, {.transport = transport});
    const std::string cause = fmt::format(
        "rank {0} called send #1 to rank {1} ({2} int32), but rank {1} called receive #1 from rank {0} ({3} "
        "{4})",
        sender, 3 - sender, each.sent, each.expected, to_string(each.dtype));
    CHECK_THAT(outcomes[0], has_text("Mismatch: send #") && has_text(cause));
    CHECK(outcomes[1] == fmt::format("Mismatch: receive #1 from rank {}: {}", sender, cause));
  }
}

TEST_CASE("a bad peer or buffer is refused, and takes no number among the collectives") {
  std::vector<std::string> said;
  run_ranks(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      said = {outcome_of([&] { send(world, 2); }), outcome_of([&] { receive(world, -1); }),
              outcome_of([&] { send(world, 0); }), outcome_of([&] { receive(world, 0); }), outcome_of([&] {
                world.receive({nullptr, 3, DType::int8}, 1);
              })};
    }
    world.rank() == 0 ? send(world, 1) : receive(world, 0);
    world.barrier();
  });
  const std::array causes{"send: the peer is 2, but the ranks are 0 to 1", "receive: the peer is -1",
                          "send: the peer is 0, which is this rank",
                          "receive: the peer is 0, which is this rank",
                          "receive #1 from rank 1: the buffer of 3 elements is null"};
  for (std::size_t i = 0; i < causes.size(); ++i)
    CHECK_THAT(said.at(i), has_text(std::string("InvalidArgument: ") + causes.at(i)));

  std::string on_server;
  run_job(
      1, 1, [](Communicator&) {},
      [&](Communicator& world) { on_server = outcome_of([&] { send(world, 0); }); });
  CHECK_THAT(on_server, has_text("InvalidArgument: send: ") && has_text("only workers"));
}

TEST_CASE("two ranks that block on each other are told so") {
  const bool sends = GENERATE(false, true);
  std::array<std::string, 2> outcomes;
  const Body block = [&](Communicator& world) {
    const int peer = 3 - world.rank();
    outcomes.at(peer / 3) = outcome_of([&] { sends ? send(world, peer, large) : receive(world, peer); });
  };
  run_strangers(0, block, block, {.stall_timeout = 2s});
  for (const std::string& outcome : outcomes) {
    CHECK_THAT(outcome, has_text("Timeout") && has_text("If both calls block") &&
                            has_text(sends ? "which waits in send #1 to" : "which waits in receive #1 from"));
  }
}

TEST_CASE("a receive that nobody waits for outlasts the stall timeout") {
  const auto body = [](Communicator& world) {
    std::vector<int> word(3);
    Work work = world.rank() == 0 ? world.receive_async(std::span(word), 1) : Work{};
    for (int rounds = 0; rounds < 25; ++rounds) {
      std::this_thread::sleep_for(100ms);
      world.barrier();
    }
    if (world.rank() == 1) return send(world, 0);
    work.wait();
    EXPECT(holds(word, 1));
  };
  REQUIRE_NOTHROW(run_ranks(2, body, {.stall_timeout = 2s}));
}

TEST_CASE("a receive and a collective that block each other are both named") {
  const Body cross = [](Communicator& world) { world.rank() == 0 ? receive(world, 1) : world.barrier(); };
  for (const std::string& outcome : outcomes_of(2, cross, {.stall_timeout = 2s}))
    CHECK_THAT(outcome, has_text("Timeout") && has_text(" receive #1 from rank 1 (3 int32)") &&
                            has_text("barrier #1"));
}

TEST_CASE("close, abort and an interrupt end messages") {
  const std::string way = GENERATE("close", "abort", "interrupt");
  std::atomic<bool> pressed = false;
  std::latch ended(1);
  std::array<std::string, 3> outcomes;
  const auto body = [&](Communicator& world) {
    if (world.rank() == 1) return ended.wait();
    std::vector<int> values(large);
    Work queued = world.send_async(std::span(values), 1);
    const std::jthread other([&] {
      std::this_thread::sleep_for(30ms);
      if (way == "close") world.close();
      if (way == "abort") world.abort("enough");
      pressed = way == "interrupt";
    });
    outcomes = {outcome_of([&] { receive(world, 1); }), outcome_of([&] { queued.wait(); }),
                outcome_of([&] { send(world, 1); })};
    ended.count_down();
  };
  run_ranks(2, body, {.interrupted = [&] { return pressed.load(); }});
  const std::string cause = way == "close"   ? "the communicator is closed"
                            : way == "abort" ? "aborted: enough"
                                             : "interrupted";
  CHECK(outcomes[0] == "Cancelled: receive #1 from rank 1: " + cause);
  CHECK(outcomes[1] == "Cancelled: send #1 to rank 1: " + cause);
  CHECK(outcomes[2] == "Cancelled: send #2 to rank 1: " + cause);
}

}  // namespace
}  // namespace gradwire::testing
