#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <gradwire/parameter_server.hpp>

#include "scenes.hpp"

namespace {

bool all_equal(std::span<const float> values, int expected) {
  return std::ranges::count(values, static_cast<float>(expected)) == std::ssize(values);
}

int sum_up_to(int last) { return last * (last + 1) / 2; }

void sum_ranks(gw::Communicator& ranks, std::span<float> values) {
  std::ranges::fill(values, static_cast<float>(ranks.rank() + 1));
  ranks.allreduce(values);
  check(all_equal(values, sum_up_to(ranks.size())), "allreduce gives the sum");
}

void pass_round(gw::Communicator& ranks, std::size_t count) {
  if (ranks.size() == 1) return;
  const int previous = (ranks.rank() + ranks.size() - 1) % ranks.size();
  const std::vector<float> sent(count, static_cast<float>(ranks.rank()));
  std::vector<float> received(count, -1);
  gw::Work sending = ranks.send_async(std::span{sent}, (ranks.rank() + 1) % ranks.size());
  ranks.receive(std::span{received}, previous);
  sending.wait();
  check(all_equal(received, previous), "a message arrives whole");
}

void use_duplicate_and_part(gw::Communicator& world, std::size_t count) {
  gw::Communicator duplicate = world.duplicate();
  gw::Communicator part = duplicate.split(world.rank() % 2);
  const gw::RegisteredMemory registered = duplicate.allocate(count * sizeof(float));
  std::vector<float> plain(count);
  std::vector<float> announced(count, static_cast<float>(world.rank()));

  gw::Work announcing = world.broadcast_async(std::span{announced}, world.size() - 1);
  sum_ranks(duplicate, registered.as<float>());
  sum_ranks(part, plain);
  pass_round(duplicate, count);
  announcing.wait();
  check(all_equal(announced, world.size() - 1), "broadcast gives the root's values");
}

void use_dense_table(gw::ParameterClient& client, gw::Communicator& world, std::size_t count) {
  const gw::RegisteredMemory memory = world.allocate(count * sizeof(float));
  const std::span<float> values = memory.as<float>();
  gw::DenseTable table = client.dense("dense", values, gw::SGD{.lr = 1});
  for (int step = 1; step <= 2; ++step) {
    std::ranges::fill(values, static_cast<float>(world.rank() + 1));
    table.stage(values).wait();
    table.commit();
    table.pull(values).wait();
    check(all_equal(values, -step * sum_up_to(world.size())), "a commit applies each gradient once");
  }
}

void use_sparse_table(gw::ParameterClient& client, gw::Communicator& world, std::int64_t width) {
  const std::vector<std::uint64_t> keys{3, 1, 4, 15, 92, 65, 35, 89, 79};
  std::vector<float> rows(keys.size() * width, 1);
  gw::SparseTable table =
      client.sparse("sparse", {.width = width, .optimizer = gw::SGD{.lr = 1}, .initial_range = 0});
  table.push(keys, std::span{rows}).wait();
  world.barrier();
  table.pull(keys, std::span{rows}).wait();
  check(all_equal(rows, -world.size()), "each push is applied once");
}

}  // namespace

void play_collectives(Round& round, gw::Communicator& world) {
  const auto count = static_cast<std::size_t>(round.number("count"));
  if (world.is_newcomer()) world = world.grow();
  for (;;) {
    try {
      std::array<float, 2> few{};
      sum_ranks(world, std::span{few}.first(round.flag("differs") ? 1 : 2));
      use_duplicate_and_part(world, count);
      int waiting = world.newcomers();
      world.broadcast(std::span{&waiting, 1});
      if (waiting > 0) {
        world = world.grow();
      } else if (!round.all_carry_on(world)) {
        return;
      }
    } catch (const gw::PeerLost&) {
      if (!round.flag("elastic")) throw;
      world = world.shrink();
    }
  }
}

void play_tables(Round& round, gw::Communicator& world) {
  do {
    gw::ParameterClient client{world};
    use_sparse_table(client, world, round.flag("differs") ? 4 : 8);
    use_dense_table(client, world, static_cast<std::size_t>(round.number("count")));
  } while (round.all_carry_on(world));
}
