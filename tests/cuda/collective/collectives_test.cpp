// Collectives on GPUs, with ranks as threads. This program also runs on real ones.

#include <atomic>
#include <cmath>
#include <limits>

#include "collective/backstage.hpp"
#include "collective/request.hpp"
#include "cuda/collective/backends.hpp"
#include "cuda/collective/on_gpu.hpp"
#include "cuda/collective/tables.hpp"
#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"
#include "support/wait_until.hpp"

namespace gradwire::testing {
namespace {

/// Rank 1 has nothing to send or to receive, and a few other pairs have nothing for each other.
Cut ragged(std::size_t unit) {
  return [unit](int from, int to) { return from == 1 || to == 1 ? 0 : (2 * from + to + 3) % 4 * unit; };
}

std::vector<std::size_t> counts_for(const Communicator& world, std::size_t unit) {
  std::vector<std::size_t> counts(world.size());
  for (int rank = 0; rank < world.size(); ++rank) counts[rank] = ragged(unit)(rank, 0);
  return counts;
}

void check_every_type_and_op(Communicator& world) {
  GpuBytes memory(gpu_for(world), mebibyte);
  for (const DType dtype : all_dtypes) {
    for (const ReduceOp op : all_ops) check_reductions(world, memory, dtype, op, 37);
    check_uneven_reductions(world, memory, dtype,
                            all_ops.at(static_cast<std::size_t>(dtype) % all_ops.size()),
                            counts_for(world, 19));
  }
}

void check_every_cut(Communicator& world) {
  GpuBytes memory(gpu_for(world), mebibyte);
  // The first call has counts to compare, besides a back end to choose.
  check_exchanges(world, memory, DType::float16, ragged(7));
  check_exchanges(world, memory, DType::int8, [](int from, int to) { return 1 + from + 5 * to; });
  check_exchanges(world, memory, DType::float64, [](int, int) { return 33; });
  check_exchanges(world, memory, DType::int32, [](int, int) { return 0; });
  for (const DType dtype : {DType::float32, DType::bfloat16})
    check_uneven_reductions(world, memory, dtype, ReduceOp::average, counts_for(world, 101));
}

TEST_CASE("tables are pushed from and pulled into a GPU's memory, in the order of a stream") {
  if (!can_run("engine", 1)) return;
  const auto body = [](Communicator& world) {
    ParameterClient client(world);
    GpuBytes memory(gpu_for(world), mebibyte);
    check_dense_table(client, memory);
    check_sparse_table(client, memory);
    EXPECT(client.traffic().staged_bytes >= client.traffic().sent_bytes);
  };
  CHECK_NOTHROW(run_job(1, GENERATE(0, 2), body, serve));
}

TEST_CASE("every type and op is reduced") {
  const std::string backend = GENERATE("nccl", "engine");
  const int size = GENERATE(2, 3);  // only with three do partial results travel
  if (can_run(backend, size)) CHECK_NOTHROW(run_ranks(size, check_every_type_and_op, over(backend)));
}

TEST_CASE("blocks may be even, uneven or empty, and so may all that a rank has") {
  const std::string backend = GENERATE("nccl", "engine");
  const int size = GENERATE(range(1, 6));
  CAPTURE(backend, size);
  if (can_run(backend, size)) CHECK_NOTHROW(run_ranks(size, check_every_cut, over(backend)));
}

// scripts/gpu-check starts it as several processes, which is how NCCL runs on a single GPU.
TEST_CASE("the ranks that a launcher has started get every collective right", "[launched]") {
  if (!can_run("engine", 1)) return;
  Communicator world = Communicator::connect();
  CHECK_NOTHROW(check_every_cut(world));
  CHECK_NOTHROW(check_every_type_and_op(world));
  if (world.size() > 1) WARN(world.size() << " ranks went by " << world.transport(gpu_for(world)));
}

TEST_CASE("uneven blocks of several slices are right, and are counted once") {
  const auto [backend, transport] =
      GENERATE(table<std::string, std::string>({{"nccl", "auto"}, {"engine", "shm"}, {"engine", "tcp"}}));
  if (!can_run(backend, 3)) return;
  constexpr std::size_t unit = 50'001;
  const auto body = [](Communicator& world) {
    GpuBytes memory(world, gpu_for(world), 16 * mebibyte);
    check_exchanges(world, memory, DType::float64, ragged(unit));
    check_uneven_reductions(world, memory, DType::float16, ReduceOp::sum, counts_for(world, unit));

    const TrafficStats before = world.traffic();
    const std::vector<std::size_t> counts{30, 20, 10};
    const Buffer all = memory.write(std::vector<int>(60));
    world.gather(memory.write(std::vector<int>(counts[world.rank()]), 60), {all, counts}, 0, memory.stream());
    const TrafficStats after = world.traffic();
    EXPECT(after.sent_bytes - before.sent_bytes ==
           (world.rank() == 0 ? 0 : sizeof(int) * counts[world.rank()]));
    EXPECT(after.received_bytes - before.received_bytes == (world.rank() == 0 ? sizeof(int) * 30 : 0));
  };
  CHECK_NOTHROW(run_ranks(3, body, {.transport = transport, .gpu = {.backend = backend}}));
}

TEST_CASE("a message goes from the root to the other rank") {
  const std::string backend = GENERATE("nccl", "engine");
  if (!can_run(backend, 2)) return;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), mebibyte);
    for (const std::size_t count : {0, 3, 100'000}) {
      const Buffer buffer = memory.write(std::vector<int>(count, 7 + world.rank()));
      Backstage::run(world, {Collective::message, buffer, memory.stream()});
      EXPECT(memory.read<int>(buffer) == std::vector<int>(count, 7));
    }
    EXPECT(world.traffic().sent_bytes == (world.rank() == 0 ? sizeof(int) * 100'003 : 0));
  };
  CHECK_NOTHROW(run_ranks(2, body, over(backend)));
}

TEST_CASE("asynchronous calls with counts overlap, and need the counts no longer than it takes to start") {
  const std::string backend = GENERATE("nccl", "engine");
  if (!can_run(backend, 2)) return;
  constexpr std::size_t calls = 40;  // more than NCCL is given at once
  constexpr std::size_t room = 2 * calls;
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), mebibyte);
    std::vector<Buffer> outputs;
    std::vector<Work> works;
    for (std::size_t call = 0; call < calls; ++call) {
      std::vector<std::size_t> counts{call, calls - call};
      const Buffer part = memory.write(std::vector<int>(counts[world.rank()], world.rank()), call * room);
      outputs.push_back(memory.write(std::vector<int>(calls, -1), call * room + calls));
      works.push_back(
          world.gather_async(part, {outputs.back(), counts}, static_cast<int>(call % 2), memory.stream()));
      std::ranges::fill(counts, 0);
    }
    for (Work& work : works) work.wait();
    for (std::size_t call = world.rank(); call < calls; call += 2) {
      std::vector<int> wanted(call, 0);
      wanted.resize(calls, 1);
      EXPECT(memory.read<int>(outputs[call]) == wanted);
    }
  };
  CHECK_NOTHROW(run_ranks(2, body, over(backend)));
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
    const TrafficStats stats = world.traffic();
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

TEST_CASE("counts that two ranks disagree on are a mismatch on all") {
  const std::string backend = GENERATE("nccl", "engine");
  const auto [call, odd, is_first_call] =
      GENERATE(table<std::string, std::size_t, bool>({{"gather", 5, true},
                                                      {"gather", 0, false},
                                                      {"scatter", 3, false},
                                                      {"alltoall", 100'000, false},
                                                      {"allgather", 5, false}}));
  CAPTURE(backend, call, odd);
  if (!can_run(backend, 3)) return;
  std::atomic<int> ready = 0;
  const auto body = [&ready, call = call, odd = odd, is_first_call = is_first_call](Communicator& world) {
    GpuBytes memory(gpu_for(world), mebibyte);
    if (!is_first_call) check_movements(world, memory, 1);
    // A rank that is still in an earlier call would hear of the mismatch there.
    ++ready;
    wait_until([&] { return ready == world.size(); });
    // Rank 1 has no part in what rank 2 gets wrong about rank 0.
    const std::vector<std::size_t> counts{world.rank() == 2 ? odd : 4, 4, 4};
    const std::vector<std::size_t> fours(3, 4);
    const Buffer even = memory.write(std::vector<int>(12));
    const Buffer part = memory.write(std::vector<int>(counts[0]), 12);
    const Buffer uneven = memory.write(std::vector<int>(counts[0] + 8), 12);
    if (call == "gather") world.gather(part, even, 0, memory.stream());
    if (call == "scatter") world.scatter(even, part, 0, memory.stream());
    if (call == "alltoall") world.alltoall({uneven, counts}, {even, fours}, memory.stream());
    if (call == "allgather") world.allgather({uneven, counts}, memory.stream());
  };
  const std::string text =
      call == "allgather" ? "uneven blocks"
      : call == "scatter" ? "rank 0 sends 4 elements to rank 2, which expects 3"
                          : "rank 2 sends " + std::to_string(odd) + " elements to rank 0, which expects 4";
  for (const std::string& outcome : outcomes_of(3, body, over(backend)))
    CHECK_THAT(outcome, has_text("Mismatch: " + call) && has_text(text));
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
  if (list_gpus().size() > 1) {
    GpuBytes other(Device::cuda(1), 4);
    CHECK_THAT(refusal_of(other.write(std::vector{1})),
               has_text("InvalidArgument") && has_text("serves cuda:0, and cannot also serve cuda:1"));
  }
  CHECK(refusal_of(registered.buffer<float>()) == "ok");
  CHECK_THROWS_AS(world.allocate(std::size_t{1} << 60, gpu), OutOfMemory);
}

}  // namespace
}  // namespace gradwire::testing
