// Send and receive on GPUs, with ranks as threads. This program also runs on real ones.

#include <numeric>

#include "cuda/collective/backends.hpp"
#include "cuda/collective/on_gpu.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"

namespace gradwire::testing {
namespace {

std::vector<int> counting_from(int first, std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_CASE("messages of any size go round a ring of GPUs, and say how they went") {
  const auto [backend, transport, size, way] =
      GENERATE(table<std::string, std::string, int, std::string>({{"nccl", "auto", 2, "nccl"},
                                                                  {"nccl", "auto", 3, "nccl"},
                                                                  {"engine", "shm", 3, "pinned/shm"},
                                                                  {"engine", "tcp", 2, "pinned/tcp"}}));
  if (!can_run(backend, size)) return;
  const auto body = [way = way](Communicator& world) {
    const int next = (world.rank() + 1) % world.size();
    const int previous = (world.rank() + world.size() - 1) % world.size();
    GpuBytes memory(gpu_for(world), 16 * mebibyte);
    std::uint64_t bytes = 0;
    // The last is more than the engine's window holds.
    for (const std::size_t count : {0, 1, 5'000, 1'200'001}) {
      const std::vector<int> own = counting_from(7 * world.rank(), count);
      const Buffer out = memory.write(own);
      const Buffer in = memory.write(std::vector<int>(count, -1), count);
      Work work = world.receive_async(in, previous, memory.stream());
      world.send(out, next, memory.stream());
      work.wait();
      EXPECT(memory.read<int>(in) == counting_from(7 * previous, count));
      EXPECT(memory.read<int>(out) == own);
      bytes += count * sizeof(int);
    }
    EXPECT(world.transport(gpu_for(world)) == way);
    const TrafficStats stats = world.traffic();
    EXPECT(stats.sent_bytes == bytes && stats.received_bytes == bytes);
    EXPECT(stats.staged_bytes == (way == "nccl" ? 0 : 2 * bytes));
  };
  CHECK_NOTHROW(run_ranks(size, body, {.transport = transport, .gpu = {.backend = backend}}));
}

TEST_CASE("messages on a GPU keep their order with those on the host, and let a collective pass") {
  const std::string backend = GENERATE("nccl", "engine");
  if (!can_run(backend, 2)) return;
  constexpr int calls = 40;  // more than NCCL is given at once
  constexpr std::size_t count = 100;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), mebibyte);
    GpuBytes other(gpu_for(world), mebibyte);
    const bool sends = world.rank() == 1;
    if (!sends) check_movements(world, other, 5);
    int on_host = sends ? 42 : 0;
    std::vector<Buffer> buffers;
    std::vector<Work> works;
    const auto start = [&](Buffer values) {
      works.push_back(sends ? world.send_async(values, 0, memory.stream())
                            : world.receive_async(values, 1, memory.stream()));
    };
    for (int call = 0; call < calls; ++call) {
      start(buffers.emplace_back(memory.write(counting_from(sends ? call : -1, count), call * count)));
      if (call == 2) start(std::span(&on_host, 1));
    }
    if (sends) check_movements(world, other, 5);
    for (Work& work : works) work.wait();
    EXPECT(on_host == 42);
    for (int call = 0; call < calls; ++call)
      EXPECT(memory.read<int>(buffers[call]) == counting_from(call, count));
  };
  CHECK_NOTHROW(run_ranks(2, body, over(backend)));
}

TEST_CASE("a message for a GPU that differs in count or device is a mismatch") {
  const std::string backend = GENERATE("nccl", "engine");
  const auto [sent, expected] =
      GENERATE(table<std::string, std::string>({{"10 int32 on a GPU", "11 int32 on a GPU"},
                                                {"10 int32 on a GPU", "10 int32"},
                                                {"10 int32", "10 int32 on a GPU"}}));
  if (!can_run(backend, 2)) return;
  const std::array described{sent, expected};
  const auto body = [&](Communicator& world) {
    const std::string& own = described.at(world.rank());
    GpuBytes memory(gpu_for(world), 400);
    std::vector<int> values(std::stoul(own));
    const Buffer buffer = own.ends_with("GPU") ? memory.write(values) : Buffer(std::span(values));
    world.rank() == 0 ? world.send(buffer, 1, memory.stream()) : world.receive(buffer, 0, memory.stream());
    world.barrier();
  };
  for (const std::string& outcome : outcomes_of(2, body, over(backend))) {
    CHECK_THAT(outcome, has_text("Mismatch") && has_text("send #1 to rank 1 (" + sent + ")") &&
                            has_text("receive #1 from rank 0 (" + expected + ")"));
  }
}

TEST_CASE("a receive on a GPU names a sender that has left") {
  const std::string backend = GENERATE("nccl", "engine");
  if (!can_run(backend, 2)) return;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), 400);
    const Buffer buffer = memory.write(std::vector<int>(100));
    if (world.rank() == 0) return world.send(buffer, 1, memory.stream());
    for (int call = 0; call < 2; ++call) world.receive(buffer, 0, memory.stream());
  };
  const std::vector<std::string> outcomes = outcomes_of(2, body, over(backend));
  CHECK(outcomes[0] == "ok");
  CHECK_THAT(outcomes[1], has_text("PeerLost 0: receive #2 from rank 0: "));
}

}  // namespace
}  // namespace gradwire::testing
