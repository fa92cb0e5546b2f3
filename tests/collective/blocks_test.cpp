// The calls that deal in blocks, over real links. tests/simulator has every algorithm, type and count.

#include <algorithm>
#include <numeric>

#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"

namespace gradwire::testing {
namespace {

using Counts = std::vector<std::size_t>;
using Values = std::vector<std::int32_t>;

/// What `from` has for `to`. Some blocks are empty, and one takes several slices.
Values block(int from, int to, bool uneven) {
  const std::size_t count = !uneven ? 1001 : from == 1 && to == 0 ? 300'007 : (from * 3 + to * 5) % 4 * 37;
  Values values(count);
  std::iota(values.begin(), values.end(), from * 1'000'000 + to * 10'000);
  return values;
}

struct Row {
  template <class BlockOf>
  Row(int size, bool uneven, BlockOf block_of) {
    for (int rank = 0; rank < size; ++rank) {
      const Values part = block_of(rank);
      values.insert(values.end(), part.begin(), part.end());
      if (uneven) counts.push_back(part.size());
    }
  }

  Values values;
  Counts counts;
};

void check_calls_between_buffers(Communicator& world, bool uneven) {
  const int rank = world.rank();
  const int last = world.size() - 1;
  const Row outgoing(world.size(), uneven, [&](int to) { return block(rank, to, uneven); });
  const Row incoming(world.size(), uneven, [&](int from) { return block(from, rank, uneven); });
  Values arrived(incoming.values.size(), -1);
  world.alltoall({std::span{outgoing.values}, outgoing.counts}, {std::span{arrived}, incoming.counts});
  EXPECT(arrived == incoming.values);

  std::ranges::fill(arrived, -1);
  const Values for_first = block(rank, 0, uneven);
  world.gather(std::span{for_first},
               rank == 0 ? Blocks<Buffer>{std::span{arrived}, incoming.counts} : Blocks<Buffer>{});
  EXPECT(rank != 0 || arrived == incoming.values);

  Values part(block(last, rank, uneven).size(), -1);
  Counts short_lived = outgoing.counts;
  Work work = world.scatter_async({std::span{outgoing.values}, short_lived}, std::span{part}, last);
  std::ranges::fill(short_lived, 0);
  work.wait();
  EXPECT(part == block(last, rank, uneven));
}

void check_calls_in_place(Communicator& world, bool uneven) {
  const int rank = world.rank();
  const int size = world.size();
  const Row all(size, uneven, [&](int from) { return block(from, 0, uneven); });
  Row own(size, uneven, [&](int from) {
    return from == rank ? block(from, 0, uneven) : Values(block(from, 0, uneven).size());
  });
  const Values before = own.values;

  world.reduce(std::span{own.values}, size / 2);
  EXPECT(own.values == (rank == size / 2 ? all.values : before));

  own.values = before;
  world.allgather({std::span{own.values}, own.counts});
  EXPECT(own.values == all.values);

  world.reduce_scatter({std::span{own.values}, own.counts}, ReduceOp::sum);
  for (std::size_t i = 0; i < before.size(); ++i) EXPECT(before[i] == 0 || own.values[i] == before[i] * size);
}

TEST_CASE("equal and uneven blocks reach their places", "[each transport]") {
  const std::string transport = GENERATE(from_range(candidate_transports()));
  const int size = GENERATE(1, 2, 3);
  CAPTURE(transport, size);
  const auto body = [](Communicator& world) {
    for (const bool uneven : {false, true}) {
      check_calls_between_buffers(world, uneven);
      check_calls_in_place(world, uneven);
    }
  };
  REQUIRE_NOTHROW(run_ranks(size, body, {.transport = transport}));
}

TEST_CASE("each algorithm can be forced, and rounds a sum of halves once") {
  const std::string algorithm =
      GENERATE("auto", "ring", "halving", "doubling", "tree", "direct", "two-level");
  CAPTURE(algorithm);
  const auto body = [](Communicator& world) {
    check_calls_in_place(world, true);
    for (const std::size_t count : {3, 700'001}) {
      // Beside 256, a bfloat16 has no room for a 1, and a float16 has none for twice 60,000.
      std::vector<BFloat16> sums(count, BFloat16(world.rank() == 2 ? 256 : 1));
      std::vector<Float16> means(count, Float16(60'000));
      world.allreduce(std::span{sums});
      world.allreduce(std::span{means}, ReduceOp::average);
      EXPECT(std::ranges::all_of(sums, [](BFloat16 sum) { return static_cast<float>(sum) == 260; }));
      EXPECT(std::ranges::all_of(means, [](Float16 mean) { return static_cast<float>(mean) == 60'000; }));
    }
  };
  REQUIRE_NOTHROW(run_unlike_ranks(5, body, [&](int rank) {
    return ConnectOptions{.algorithm = algorithm, .host_id = std::to_string(rank % 2)};
  }));
}

TEST_CASE("the root of gather and scatter may pass its own block") {
  REQUIRE_NOTHROW(run_ranks(3, [](Communicator& world) {
    Values all(3, -1);
    const std::span own = std::span{all}.subspan(world.rank(), 1);
    own[0] = 10 + world.rank();
    world.gather(own, std::span{all}, 1);
    EXPECT(world.rank() != 1 || all == Values{10, 11, 12});
    for (std::int32_t& value : all) value *= 2;
    own[0] = world.rank() == 1 ? own[0] : 0;
    world.scatter(std::span{all}, own, 1);
    EXPECT(own[0] == 20 + 2 * world.rank());
  }));
}

TEST_CASE("an output that becomes an input keeps its counts") {
  Values values(3);
  const Counts counts{1, 2};
  const Blocks<ConstBuffer> input = Blocks<Buffer>{std::span{values}, counts};
  CHECK(std::ranges::equal(input.counts, counts));
}

TEST_CASE("ranks that differ on a count or on the algorithm all fail") {
  const auto all_say = [](const std::string& text, const Body& body) {
    for (const std::string& outcome : outcomes_of(3, body))
      CHECK_THAT(outcome, has_text("Mismatch") && has_text(text));
  };
  all_say("rank 1 sends 1 elements to rank 2, which expects 2", [](Communicator& world) {
    const Counts expected{1, world.rank() == 2 ? 2U : 1U, 1};
    Values input(3);
    Values output(2 + expected[1]);
    world.alltoall({std::span{input}, Counts{1, 1, 1}}, {std::span{output}, expected});
  });
  all_say("rank 2 sends 5 elements to rank 0, which expects 4", [](Communicator& world) {
    Values part(world.rank() == 2 ? 5 : 4);
    Values all(12);
    world.gather(std::span{part}, std::span{all});
  });
  all_say("6 int32 in uneven blocks", [](Communicator& world) {
    Values values(6);
    world.allgather({std::span{values}, world.rank() == 1 ? Counts{1, 2, 3} : Counts{1, 3, 2}});
  });
  CHECK_THROWS_WITH(
      run_unlike_ranks(2, &Communicator::barrier,
                       [](int rank) { return ConnectOptions{.algorithm = rank == 0 ? "ring" : "tree"}; }),
      has_text("with the ring algorithm") && has_text("with the tree algorithm"));
  CHECK_THROWS_WITH(Communicator::connect({.size = 1, .algorithm = "rung"}),
                    has_text("choose from auto, ring"));
}

TEST_CASE("blocks that cannot be right are refused") {
  Communicator alone = Communicator::connect({.size = 1});
  Values values(4);
  Values other(4);
  std::vector<float> floats(4);
  const std::span all{values};
  CHECK_THROWS_WITH(alone.allgather({all, Counts{2, 2}}), has_text("2 counts for 1 ranks"));
  CHECK_THROWS_WITH(alone.reduce_scatter({all, Counts{3}}), has_text("add up to 3, but the buffer has 4"));
  CHECK_THROWS_WITH(alone.alltoall(all, all), has_text("overlap"));
  CHECK_THROWS_WITH(alone.gather(all.first(2), all.subspan(1, 2)), has_text("overlap"));
  CHECK_THROWS_WITH(alone.alltoall(all, std::span{floats}),
                    has_text("input is int32 on cpu, but the output is float32"));
  CHECK_THROWS_WITH(alone.scatter(all, std::span{other}.first(3)),
                    has_text("passes 4 elements to itself, but has room for 3"));
  CHECK_THROWS_WITH(alone.reduce(all, 1), has_text("the root is 1"));
  CHECK_NOTHROW(alone.alltoall(all, std::span{other}));
}

}  // namespace
}  // namespace gradwire::testing
