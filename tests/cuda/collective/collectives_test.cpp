// Collectives on GPUs, with ranks as threads. This program also runs on real ones.

#include <cmath>
#include <limits>

#include "base/module.hpp"
#include "collective/backstage.hpp"
#include "cuda/collective/on_gpu.hpp"
#include "cuda/collective/tables.hpp"
#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"

namespace gradwire::testing {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// Whether this machine has what `size` ranks on that back end need.
bool can_run(const std::string& backend, int size) {
  try {
    if (backend == "nccl") load_module("nccl", "gradwire_nccl_library");
    if (std::ssize(list_gpus()) >= (backend == "nccl" ? size : 1)) return true;
    WARN("skipped: NCCL needs a GPU for each of " << size << " ranks");
  } catch (const Absent& absent) {
    WARN("skipped: " << absent.what());
  }
  return false;
}

ConnectOptions over(const std::string& backend) { return {.gpu = {.backend = backend}}; }

TEST_CASE("tables are pushed from and pulled into a GPU's memory, in the order of a stream") {
  if (!can_run("engine", 1)) return;
  const auto body = [](Communicator& world) {
    ParameterClient client(world);
    GpuBytes memory(gpu_for(world), mebibyte);
    check_dense_table(client, memory);
    check_sparse_table(client, memory);
    EXPECT(client.stats().staged_bytes >= client.stats().sent_bytes);
  };
  CHECK_NOTHROW(run_job(1, GENERATE(0, 2), body, serve));
}

TEST_CASE("every type and op is reduced") {
  const std::string backend = GENERATE("nccl", "engine");
  if (!can_run(backend, 2)) return;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), mebibyte);
    for (const DType dtype : {DType::int8, DType::uint8, DType::int32, DType::uint32, DType::int64,
                              DType::uint64, DType::float32, DType::float64}) {
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::product, ReduceOp::min, ReduceOp::max})
        check_reductions(world, memory, dtype, op, 307);
    }
  };
  run_ranks(2, body, over(backend));
}

TEST_CASE("every collective is right at every size, and says how it went") {
  const auto [backend, transport, size, way] =
      GENERATE(table<std::string, std::string, int, std::string>({{"nccl", "auto", 2, "nccl"},
                                                                  {"nccl", "auto", 3, "nccl"},
                                                                  {"nccl", "auto", 1, "none"},
                                                                  {"engine", "shm", 3, "pinned/shm"},
                                                                  {"engine", "tcp", 2, "pinned/tcp"}}));
  if (!can_run(backend, size)) return;
  const auto body = [way = way](Communicator& world) {
    GpuBytes memory(world, gpu_for(world), 16 * mebibyte);
    // The last is more than the engine's window holds.
    for (const std::size_t block : {0, 1, 5'000, 340'001}) {
      check_reductions(world, memory, DType::float32, ReduceOp::sum, block, block == 5'000 ? 1 : 0);
      check_movements(world, memory, block);
    }
    EXPECT(world.transport(gpu_for(world)) == way);
    const TrafficStats stats = world.stats();
    EXPECT(stats.staged_bytes == (way.starts_with("pinned") ? stats.sent_bytes + stats.received_bytes : 0));
    // With two ranks, an allreduce sends the buffer, two other calls half of it, and the root all of it.
    constexpr std::size_t all_buffers = sizeof(float) * 2 * (1 + 5'000 + 340'001);
    if (world.size() == 2) EXPECT(stats.sent_bytes == all_buffers * (2 + world.rank()));
    if (world.size() == 2) EXPECT(stats.received_bytes == all_buffers * (3 - world.rank()));
  };
  run_ranks(size, body, {.transport = transport, .gpu = {.backend = backend}});
}

TEST_CASE("asynchronous calls on a GPU mix with calls on the host, and with a duplicate's") {
  const std::string backend = GENERATE("nccl", "engine");
  if (!can_run(backend, 2)) return;
  constexpr int calls = 40;  // more than NCCL is given at once
  constexpr std::size_t count = 100;
  const auto body = [](Communicator& world) {
    Communicator other = world.duplicate();
    GpuBytes memory(gpu_for(world), mebibyte);
    std::vector<Buffer> buffers;
    std::vector<Work> works;
    int on_host = 1;
    for (int call = 0; call < calls; ++call) {
      buffers.push_back(memory.write(std::vector<int>(count, call + world.rank()), call * count));
      works.push_back(
          (call == 1 ? other : world).allreduce_async(buffers.back(), ReduceOp::sum, memory.stream()));
      if (call == 2) works.push_back(world.allreduce_async(std::span(&on_host, 1)));
    }
    if (world.rank() == 0) world.barrier();
    while (!std::ranges::all_of(works, &Work::done))
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (world.rank() != 0) world.barrier();
    for (Work& work : works) work.wait();
    EXPECT(on_host == 2);
    for (int call = 0; call < calls; ++call)
      EXPECT(memory.read<int>(buffers[call]) == std::vector<int>(count, 2 * call + 1));
  };
  run_ranks(2, body, over(backend));
}

TEST_CASE("the workers of a job with a server, and parts of them, reduce on their GPUs") {
  const std::string backend = GENERATE("nccl", "engine");
  if (!can_run(backend, 3)) return;
  const auto work = [&](Communicator& world) {
    const Device gpu = gpu_for(world);
    Communicator part = world.split(world.rank() % 2, -world.rank());
    for (Communicator* each : {&part, &world}) {
      GpuBytes memory(*each, gpu, mebibyte);
      check_reductions(*each, memory, DType::float32, ReduceOp::sum, 5'000);
      check_movements(*each, memory, 5'000);
      EXPECT(each->size() == 1 || each->transport(gpu).starts_with(backend == "nccl" ? "nccl" : "pinned"));
    }
  };
  run_job(3, 1, work, Backstage::stand_by_if_server, over(backend));
}

TEST_CASE("the engine keeps a NaN in min and max, and gives all ranks the same zero") {
  if (!can_run("engine", 2)) return;
  const auto body = [](Communicator& world) {
    constexpr float nan = std::numeric_limits<float>::quiet_NaN();
    GpuBytes memory(gpu_for(world), 16);
    for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
      const Buffer buffer =
          memory.write(world.rank() == 0 ? std::vector{nan, 1.F, -0.F} : std::vector{1.F, nan, 0.F});
      world.allreduce(buffer, op, memory.stream());
      const std::vector<float> result = memory.read<float>(buffer);
      EXPECT(std::isnan(result[0]) && std::isnan(result[1]) && std::signbit(result[2]));
    }
  };
  run_ranks(2, body, over("engine"));
}

TEST_CASE("two ranks on one GPU take the engine, unless NCCL is named") {
  if (!can_run("nccl", 1)) return;
  const auto body = [](Communicator& world) {
    GpuBytes memory(Device::cuda(0), mebibyte);
    check_reductions(world, memory, DType::float64, ReduceOp::sum, 10'000);
    EXPECT(world.transport(Device::cuda(0)) == "pinned/shm");
  };
  run_ranks(2, body);
  for (const std::string& outcome : outcomes_of(2, body, over("nccl")))
    CHECK_THAT(outcome, has_text("NCCL was named, but rank 0") && has_text("share a GPU"));
}

TEST_CASE("a call that differs on one rank is a mismatch on all") {
  const std::string backend = GENERATE("nccl", "engine");
  const bool is_first_call = GENERATE(true, false);
  const auto [count, on_host, text] =
      GENERATE(table<std::size_t, bool, std::string>({{11, false, "(sum of 11 float32 on a GPU)"},
                                                      {0, false, "of 0 float32"},
                                                      {10, true, "(sum of 10 float32)"}}));
  if (!can_run(backend, 2)) return;
  const auto body = [&, count = count, on_host = on_host](Communicator& world) {
    GpuBytes memory(gpu_for(world), 64);
    if (!is_first_call) check_movements(world, memory, 1);
    std::vector<float> values(world.rank() == 0 ? 10 : count);
    world.allreduce(world.rank() == 1 && on_host ? std::span(values) : memory.write(values), ReduceOp::sum,
                    memory.stream());
  };
  for (const std::string& outcome : outcomes_of(2, body, over(backend)))
    CHECK_THAT(outcome, has_text("Mismatch: ") && has_text("(sum of 10 float32 on a GPU)") && has_text(text));
}

TEST_CASE("ranks with different options are a mismatch") {
  if (!can_run("engine", 2)) return;
  std::vector<std::string> outcomes(2);
  run_unlike_ranks(
      2,
      [&](Communicator& world) {
        outcomes[world.rank()] = outcome_of([&] { std::ignore = world.allocate(8, gpu_for(world)); });
      },
      [](int rank) { return over(rank == 0 ? "auto" : "engine"); });
  for (const std::string& outcome : outcomes)
    CHECK_THAT(outcome, has_text("Mismatch: ") && has_text("rank 1 has GRADWIRE_GPU_BACKEND=engine"));
}

TEST_CASE("memory that is not where it is said to be is refused, and the communicator goes on") {
  CHECK_THAT(outcome_of([] { Communicator::connect({.size = 1, .gpu = {.direct = "on"}}); }),
             has_text("InvalidArgument: gpu.direct is \"on\"; choose from auto, dma-buf, peermem, off"));
  if (!can_run("engine", 1)) return;
  Communicator world = Communicator::connect({.size = 1});
  const Device gpu = Device::cuda(0);
  std::vector<float> on_host(1000);
  const RegisteredMemory registered = world.allocate(4000, gpu);
  const auto refusal_of = [&](Buffer buffer) { return outcome_of([&] { world.allreduce(buffer); }); };
  CHECK_THAT(refusal_of({std::span(on_host), gpu}),
             has_text("InvalidArgument") && has_text("not lie in the memory of cuda:0"));
  CHECK_THROWS_AS(registered.as<float>(), InvalidArgument);
  const std::span on_gpu(static_cast<float*>(registered.buffer<float>().data), 1000);
  CHECK_THAT(refusal_of(on_gpu), has_text("InvalidArgument") && has_text("is on cuda:0"));
  CHECK_THAT(refusal_of({on_gpu, Device::cuda(1)}),
             has_text("InvalidArgument") && has_text("serves cuda:0, and cannot also serve cuda:1"));
  CHECK(refusal_of(registered.buffer<float>()) == "ok");
  CHECK_THROWS_AS(world.allocate(std::size_t{1} << 60, gpu), OutOfMemory);
}

}  // namespace
}  // namespace gradwire::testing
