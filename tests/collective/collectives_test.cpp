// Results of the collectives, with ranks as threads.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <future>
#include <limits>
#include <random>
#include <thread>

#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/ranks.hpp"
#include "support/wait_until.hpp"
#include "transport/user_module.hpp"

namespace gradwire::testing {
namespace {

// Empty, fewer than the ranks, around each change of algorithm, and several groups of slices with a ragged
// end.
constexpr std::array<std::size_t, 9> counts{0, 1, 2, 257, 4096, 4097, 16385, 100'003, 1'400'001};

/// Small whole numbers, so that float sums are exact in any order.
float input(int rank, std::size_t index) { return static_cast<float>((index * 7 + rank * 13) % 1021); }

float sum_of_inputs(int size, std::size_t index) {
  float sum = 0;
  for (int rank = 0; rank < size; ++rank) sum += input(rank, index);
  return sum;
}

void fill(std::span<float> values, int rank) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = input(rank, i);
}

template <class Expected>
bool holds(std::span<const float> values, Expected expected) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] != expected(i)) return false;
  }
  return true;
}

void check_every_collective(Communicator& world, std::span<float> values) {
  const int rank = world.rank();
  const int size = world.size();
  fill(values, rank);
  world.allreduce(values);
  EXPECT(holds(values, [&](std::size_t i) { return sum_of_inputs(size, i); }));

  const int root = static_cast<int>(values.size() % size);
  fill(values, rank);
  world.broadcast(values, root);
  EXPECT(holds(values, [&](std::size_t i) { return input(root, i); }));

  const std::size_t block = values.size() / size;
  const std::span<float> blocks = values.first(block * size);
  fill(blocks, rank);
  world.allgather(blocks);
  EXPECT(holds(blocks, [&](std::size_t i) { return input(static_cast<int>(i / block), i); }));

  fill(blocks, rank);
  world.reduce_scatter(blocks);
  EXPECT(holds(blocks.subspan(rank * block, block),
               [&](std::size_t i) { return sum_of_inputs(size, rank * block + i); }));
}

template <class T>
void check_every_op(Communicator& world, std::size_t count) {
  const auto value = [](int rank, std::size_t i) {
    return static_cast<T>(static_cast<int>((i + rank * 5) % 9) - 4);
  };
  for (const ReduceOp op : {ReduceOp::sum, ReduceOp::product, ReduceOp::min, ReduceOp::max}) {
    std::vector<T> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = value(world.rank(), i);
    world.allreduce(std::span{values}, op);
    for (std::size_t i = 0; i < count; ++i) {
      const std::array all{value(0, i), value(1, i), value(2, i)};
      const std::array<T, 4> expected{static_cast<T>(all[0] + all[1] + all[2]),
                                      static_cast<T>(all[0] * all[1] * all[2]), std::ranges::min(all),
                                      std::ranges::max(all)};
      EXPECT(values[i] == expected.at(static_cast<std::size_t>(op)));
    }
  }
}

TEST_CASE("every collective gives the right values", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const int size = GENERATE(1, 2, 3, 5);
  CAPTURE(transport, size);
  const auto body = [&](Communicator& world) {
    EXPECT(is_module_path(transport) || world.transport() == (size == 1 ? "none" : transport));
    const RegisteredMemory memory = world.allocate((counts.back() + 1) * sizeof(float));
    std::vector<float> plain(counts.back());
    for (const std::size_t count : counts) {
      // Some ranks use registered memory and some do not, and then they change places.
      for (const int turn : {0, 1}) {
        const bool registered = (world.rank() + turn) % 2 == 0;
        check_every_collective(
            world, registered ? memory.as<float>().subspan(1, count) : std::span(plain).first(count));
      }
    }
  };
  REQUIRE_NOTHROW(run_ranks(size, body, {.transport = transport}));
}

TEST_CASE("many ranks on several hosts use shared memory and TCP together") {
  const auto body = [](Communicator& world) {
    EXPECT(world.transport() == "shm+tcp");
    for (const std::size_t count : {11, 50'000}) {
      std::vector<float> values(count);
      check_every_collective(world, values);
    }
  };
  REQUIRE_NOTHROW(run_unlike_ranks(
      11, body, [](int rank) { return ConnectOptions{.host_id = std::to_string(rank / 4)}; }));
}

TEST_CASE("every op works on every dtype") {
  const std::size_t count = GENERATE(77, 20'011);
  REQUIRE_NOTHROW(run_ranks(3, [&](Communicator& world) {
    [&]<class... T>(T...) { (check_every_op<T>(world, count), ...); }(
        std::int8_t{}, std::uint8_t{}, std::int32_t{}, std::uint32_t{}, std::int64_t{}, std::uint64_t{}, 0.0F,
        0.0);
  }));
}

TEST_CASE("allreduce leaves the same bits on every rank") {
  const int size = GENERATE(2, 4, 7);
  const std::size_t count = GENERATE(1001, 70'001);
  const ReduceOp op = GENERATE(ReduceOp::sum, ReduceOp::min);
  std::vector<std::vector<float>> results(size, std::vector<float>(count));
  run_ranks(size, [&](Communicator& world) {
    std::vector<float>& values = results[world.rank()];
    std::mt19937 random(world.rank());
    std::ranges::generate(values, [&] { return std::normal_distribution<float>(0, 1e3)(random); });
    values[0] = std::bit_cast<float>(0x7fc00001 + world.rank());  // NaNs that differ in their payload
    values[1] = world.rank() % 2 == 0 ? 0.0F : -0.0F;
    if (world.rank() == 1) values[2] = std::numeric_limits<float>::quiet_NaN();
    world.allreduce(std::span{values}, op);
  });
  CHECK(std::isnan(results[0][2]));
  for (const std::vector<float>& result : results) {
    CHECK(std::memcmp(result.data(), results[0].data(), count * sizeof(float)) == 0);
  }
}

TEST_CASE("registered memory is reduced without a staging copy") {
  constexpr std::size_t count = 900'000;
  const int size = GENERATE(2, 3);
  std::vector<TrafficStats> registered(size);
  std::vector<TrafficStats> plain(size);
  run_ranks(size, [&](Communicator& world) {
    const RegisteredMemory memory = world.allocate(count * sizeof(float));
    const std::span<float> arena = memory.as<float>();
    EXPECT(std::ranges::count(arena, 0.0F) == count);
    fill(arena, world.rank());
    std::array buckets{world.allreduce_async(arena.first(4097)),
                       world.allreduce_async(arena.subspan(4097, 300'001)),
                       world.allreduce_async(arena.subspan(304'098))};
    for (Work& bucket : buckets) bucket.wait();
    EXPECT(holds(arena, [&](std::size_t i) { return sum_of_inputs(size, i); }));
    registered[world.rank()] = world.traffic();

    std::vector<float> values(count);
    world.allreduce(std::span{values});
    plain[world.rank()] = world.traffic();
  });
  for (int rank = 0; rank < size; ++rank) {
    CHECK(registered[rank].staged_bytes == 0);
    CHECK(registered[rank].sent_bytes >= count * sizeof(float) * 99 / 100);
    CHECK(registered[rank].received_bytes >= count * sizeof(float) * 99 / 100);
    CHECK(plain[rank].staged_bytes == plain[rank].sent_bytes - registered[rank].sent_bytes);
  }
}

int count_read_only_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" r--s ") != std::string::npos && line.find("memfd:gradwire") != std::string::npos) ++count;
  }
  return count;
}

TEST_CASE("peers map registered memory read-only, and let go of it once it is freed") {
  RegisteredMemory survivor;
  run_ranks(2, [&](Communicator& world) {
    for (int round = 1; round <= 20; ++round) {
      const RegisteredMemory memory = world.allocate(100'000);
      std::ranges::fill(memory.as<int>(), round);
      world.allreduce(memory.as<int>());
      EXPECT(std::ranges::count(memory.as<int>(), 2 * round) == 25'000);
      world.barrier();
      EXPECT(count_read_only_mappings() == 2);
      world.barrier();
      if (round == 20 && world.rank() == 0) survivor = memory;
    }
  });
  CHECK(survivor.as<int>().back() == 40);
}

TEST_CASE("an asynchronous call ends without anybody waiting for it", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const auto body = [](Communicator& world) {
    std::vector<float> values(1'000'000);
    for (int round = 0; round < 3; ++round) {
      fill(values, world.rank());
      const Work work = world.allreduce_async(std::span{values});
      wait_until([&] { return work.done(); });
      EXPECT(holds(values, [](std::size_t i) { return sum_of_inputs(3, i); }));
    }
  };
  REQUIRE_NOTHROW(run_ranks(3, body, {.transport = transport}));
}

TEST_CASE("blocking and asynchronous calls mix freely, on a communicator and its duplicate",
          "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const auto exercise = [](Communicator& world, unsigned seed) {
    std::mt19937 common(seed);
    std::mt19937 own(seed + 1 + world.rank());
    std::vector<std::vector<float>> buffers(60);
    std::vector<Work> works;
    for (std::vector<float>& values : buffers) {
      values.resize(common() % 2 == 0 ? common() % 100 : common() % 100'000);
      fill(values, world.rank());
      if (own() % 4 == 0) {
        world.allreduce(std::span{values});
      } else {
        works.push_back(world.allreduce_async(std::span{values}));
        if (own() % 4 == 0) works[own() % works.size()].wait();
      }
      if (own() % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(own() % 3000));
    }
    works.clear();
    for (const std::vector<float>& values : buffers) {
      EXPECT(holds(values, [](std::size_t i) { return sum_of_inputs(3, i); }));
    }
  };
  const auto body = [&](Communicator& world) {
    Communicator copy = world.duplicate();
    auto other = std::async(std::launch::async, [&] { exercise(copy, 100); });
    exercise(world, 200);
    other.get();
    world.close();
    copy.barrier_async().wait();
  };
  REQUIRE_NOTHROW(run_ranks(3, body, {.transport = transport}));
}

TEST_CASE("no rank leaves a barrier before all have entered") {
  std::atomic<int> entered = 0;
  REQUIRE_NOTHROW(run_ranks(6, [&](Communicator& world) {
    for (int round = 1; round <= 12; ++round) {
      if (round % 6 == world.rank()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      ++entered;
      world.barrier();
      EXPECT(entered >= 6 * round);
    }
  }));
}

}  // namespace
}  // namespace gradwire::testing
