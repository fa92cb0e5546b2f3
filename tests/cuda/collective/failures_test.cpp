// What goes wrong with calls on a GPU, on either back end.

#include <algorithm>
#include <latch>
#include <optional>

#include "cuda/collective/on_gpu.hpp"
#include "cuda/stand_in/device.hpp"
#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"

namespace gradwire::testing {
namespace {

using namespace std::chrono_literals;

stand_in::Stall stall(const Communicator& world, const GpuBytes& memory) {
  return {gpu_for(world).index, static_cast<cudaStream_t>(memory.stream().handle)};
}

TEST_CASE("an asynchronous call waits for its stream, but its caller does not") {
  const std::string backend = GENERATE("nccl", "engine");
  const int size = GENERATE(1, 2);
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), 4);
    Work work;
    std::optional<Buffer> buffer;
    {
      const stand_in::Stall stalled = stall(world, memory);
      buffer = memory.write(std::vector{21});
      work = world.allreduce_async(*buffer, ReduceOp::sum, memory.stream());
      std::this_thread::sleep_for(50ms);
      EXPECT(!work.done());
    }
    work.wait();
    EXPECT(memory.read<int>(*buffer) == std::vector{21 * world.size()});
  };
  run_ranks(size, body, {.gpu = {.backend = backend}});
}

TEST_CASE("a stream that never gets to the call is a timeout, and the buffer is left alone") {
  const std::string backend = GENERATE("nccl", "engine");
  const int size = GENERATE(1, 2);
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), 400);
    check_movements(world, memory, 1);
    const std::vector<int> input(100, 7);
    const Buffer buffer = memory.write(input);
    memory.settle();
    if (world.rank() < world.size() - 1) return world.allreduce(buffer);
    try {
      const stand_in::Stall stalled = stall(world, memory);
      world.allreduce(buffer, ReduceOp::sum, memory.stream());
    } catch (const Timeout&) {
      finish_all_work(buffer.device);
      EXPECT(memory.read<int>(buffer) == input);
      throw;
    }
  };
  for (const std::string& outcome :
       outcomes_of(size, body, {.gpu = {.backend = backend}, .peer_timeout = 4s, .stall_timeout = 2s})) {
    CHECK_THAT(outcome, has_text("Timeout: allreduce #3") &&
                            has_text(size == 1 ? "cuda:0" : "for rank 1 (") &&
                            has_text("has not finished the work that was queued before"));
  }
}

TEST_CASE("a rank that aborts, leaves or never calls is named as on the host") {
  const std::string backend = GENERATE("nccl", "engine");
  const auto [deed, kind, text] = GENERATE(table<std::string, std::string, std::string>(
      {{"abort", "PeerLost 2: ", "out of patience"},
       {"close", "PeerLost 2: ", "closed the communicator without finishing allreduce #3"},
       {"idle", "Timeout: ", "alive but last called broadcast #2"}}));
  std::latch moved(3);
  std::latch failed(2);
  std::vector<std::string> outcomes(2);
  const auto body = [&, deed = deed](Communicator& world) {
    GpuBytes memory(gpu_for(world), 400);
    check_movements(world, memory, 1);
    moved.arrive_and_wait();
    if (world.rank() < 2) {
      const Buffer buffer = memory.write(std::vector<float>(100));
      outcomes[world.rank()] = outcome_of([&] { world.allreduce(buffer, ReduceOp::sum, memory.stream()); });
      return failed.count_down();
    }
    if (deed == "abort") world.abort("out of patience");
    if (deed == "close") world.close();
    failed.wait();
  };
  run_ranks(3, body,
            {.gpu = {.backend = backend}, .peer_timeout = 4s, .stall_timeout = deed == "idle" ? 2s : 60s});
  for (const std::string& outcome : outcomes)
    CHECK_THAT(outcome, has_text(kind) && has_text("rank 2 (") && has_text(text));
}

TEST_CASE("after the engine is closed in the middle of a call, nothing touches the buffer") {
  constexpr std::size_t count = std::size_t{16} << 20;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), count);
    const Buffer buffer = memory.write(std::vector<std::uint8_t>(count, 1));
    Work work = world.allreduce_async(buffer, ReduceOp::sum, memory.stream());
    while (world.rank() == 1 && world.traffic().received_bytes == 0 && !work.done())
      std::this_thread::yield();
    if (world.rank() == 1) world.close();
    const std::string outcome = outcome_of([&] { work.wait(); });
    const auto* seen = reinterpret_cast<const std::uint8_t*>(stand_in::alias_of(buffer.data));
    const std::vector<std::uint8_t> afterwards(seen, seen + count);
    finish_all_work(buffer.device);
    EXPECT(memory.read<std::uint8_t>(buffer) == afterwards);
    if (outcome == "ok") EXPECT(afterwards == std::vector<std::uint8_t>(count, 2));
    EXPECT(outcome == "ok" || outcome.starts_with(world.rank() == 1 ? "Cancelled" : "PeerLost 1"));
  };
  run_ranks(2, body, {.gpu = {.backend = "engine"}});
}

TEST_CASE("steady calls allocate nothing") {
  const std::string backend = GENERATE("nccl", "engine");
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), 4000);
    const Buffer buffer = memory.write(std::vector<BFloat16>(1000));  // their sums need room of their own
    world.allreduce(buffer, ReduceOp::sum, memory.stream());
    world.barrier();
    const std::uint64_t before = stand_in::counters().allocations;
    for (int call = 0; call < 5; ++call) world.allreduce_async(buffer).wait();
    EXPECT(stand_in::counters().allocations == before);
  };
  run_ranks(3, body, {.gpu = {.backend = backend}});
}

}  // namespace
}  // namespace gradwire::testing
