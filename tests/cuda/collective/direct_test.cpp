// GPUDirect RDMA between the stand-in GPUs, over Soft-RoCE. tests/rdma/test_gpu_direct.py runs it.

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>

#include "cuda/collective/on_gpu.hpp"
#include "cuda/collective/tables.hpp"
#include "cuda/stand_in/device.hpp"
#include "support/catch.hpp"
#include "support/device_registration.hpp"
#include "support/expect.hpp"
#include "support/ranks.hpp"

namespace gradwire::testing {
namespace {

std::atomic<bool> has_dma_buf;
std::atomic<bool> has_peermem;
std::atomic<int> by_dma_buf;
std::atomic<int> by_address;
std::atomic<int> fences;

std::atomic<decltype(ibv_context_ops::post_send)> really_post_send;

// A fence has the adapter read one byte of the GPU's. No payload here is that short.
int count_fences(ibv_qp* pair, ibv_send_wr* work, ibv_send_wr** bad) {
  if (work->num_sge == 1 && work->sg_list->length == 1 &&
      stand_in::alias_of(reinterpret_cast<void*>(work->sg_list->addr)) != nullptr) {  // NOLINT(*-int-to-ptr)
    ++fences;
  }
  return really_post_send.load()(pair, work, bad);
}

void check_collectives(Communicator& world, GpuBytes& memory) {
  for (const std::size_t block : {1, 70'001}) {
    check_reductions(world, memory, DType::float32, ReduceOp::sum, block);
    check_movements(world, memory, block);
  }
}

// Rank 0 has nothing for rank 1, and an empty block is neither staged nor fenced.
void check_uneven_blocks(Communicator& world, GpuBytes& memory) {
  const Cut cut = [](int from, int to) { return from == 0 && to == 1 ? 0 : 2 + 3'000 * from + to; };
  check_exchanges(world, memory, DType::float32, cut);
  std::vector<std::size_t> counts(world.size(), 5'001);
  counts.front() = 0;
  check_uneven_reductions(world, memory, DType::float16, ReduceOp::average, counts);
}

constexpr std::size_t bytes = std::size_t{1} << 20;

TEST_CASE("memory from allocate() is registered in the first way that works") {
  const auto [direct, dma_buf, peermem, way] =
      GENERATE(table<std::string, bool, bool, std::string>({{"auto", true, true, "dma-buf"},
                                                            {"auto", false, true, "peermem"},
                                                            {"auto", false, false, "pinned"},
                                                            {"peermem", true, true, "peermem"},
                                                            {"dma-buf", false, true, "pinned"},
                                                            {"off", true, true, "pinned"}}));
  CAPTURE(direct, dma_buf, peermem);
  has_dma_buf = dma_buf;
  has_peermem = peermem;
  by_dma_buf = by_address = fences = 0;
  const bool is_direct = way != "pinned";
  const bool is_thorough = way == "dma-buf" || direct == "off";  // the guest is slow
  const auto body = [&](Communicator& world) {
    GpuBytes memory(world, gpu_for(world), bytes);
    check_collectives(world, memory);
    if (is_thorough) check_uneven_blocks(world, memory);
    const TrafficStats stats = world.traffic();
    EXPECT(stats.sent_bytes > bytes);
    EXPECT(stats.staged_bytes == (is_direct ? 0 : stats.sent_bytes + stats.received_bytes));
    EXPECT(world.transport(gpu_for(world)) == (is_direct ? "gpudirect/verbs" : "pinned/verbs"));
  };
  run_ranks(2, body, {.transport = "verbs", .gpu = {.backend = "engine", .direct = direct}});
  CHECK(by_dma_buf == (way == "dma-buf" ? 2 : 0));
  CHECK(by_address == (way == "peermem" ? 2 : 0));
  CHECK((fences > 0) == (is_direct && !list_gpus().front().orders_adapter_writes));
}

TEST_CASE("of registered memory, only partial results that need room of their own are staged") {
  has_dma_buf = true;
  const auto body = [](Communicator& world) {
    GpuBytes memory(world, gpu_for(world), bytes);
    check_reductions(world, memory, DType::float32, ReduceOp::average, 5'000);
    EXPECT(world.traffic().staged_bytes == 0);
    check_reductions(world, memory, DType::bfloat16, ReduceOp::sum, 5'000);
    // In each of two rings, a rank passes on one block of sums.
    EXPECT(world.traffic().staged_bytes >= 2 * 4'900 * sizeof(float));
    EXPECT(world.traffic().staged_bytes <= 2 * 5'100 * sizeof(float));
    EXPECT(world.transport(gpu_for(world)) == "gpudirect+pinned/verbs");
  };
  run_ranks(3, body, {.transport = "verbs", .algorithm = "ring", .gpu = {.backend = "engine"}});
}

TEST_CASE("memory from allocate() reaches a parameter server and its replica with no staged byte") {
  has_dma_buf = true;
  fences = 0;
  const auto body = [](Communicator& world) {
    ParameterClient client(world);
    GpuBytes memory(world, gpu_for(world), bytes);
    check_dense_table(client, memory);
    EXPECT(client.traffic().sent_bytes > bytes && client.traffic().staged_bytes == 0);
  };
  run_job(1, 2, body, serve, {.replicas = 2, .transport = "verbs"});
  CHECK((fences > 0) == !list_gpus().front().orders_adapter_writes);
}

TEST_CASE("ranks may differ in whether their buffer is registered, and in what reaches them") {
  has_dma_buf = true;
  const auto body = [](Communicator& world) {
    GpuBytes registered(world, gpu_for(world), bytes);
    GpuBytes plain(gpu_for(world), bytes);
    check_collectives(world, world.rank() == 2 ? plain : registered);
    check_uneven_blocks(world, world.rank() == 2 ? plain : registered);
    const std::string way = world.rank() == 2 ? "pinned/" : "gpudirect+pinned/";
    EXPECT(world.transport(gpu_for(world)) == way + "shm+verbs");
  };
  run_unlike_ranks(3, body, [](int rank) {
    return ConnectOptions{.transport = "rdma",
                          .host_id = rank == 2 ? "far" : "near",
                          .rdma = {.hca = candidate_hca(rank / 2)},
                          .gpu = {.backend = "engine"}};
  });
}

}  // namespace

// Without peermem the kernel finds no pages there. It would find the stand-in's while any GPU is at work.
std::byte* pages_at(void* address) {
  static void* const no_pages = mmap(nullptr, 64 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::byte* pages = stand_in::alias_of(address);
  if (pages == nullptr) return nullptr;
  if (!has_peermem) return static_cast<std::byte*>(no_pages);
  ++by_address;
  return pages;
}

std::byte* pages_in(int file, std::uint64_t offset) {
  const std::span<std::byte> range = stand_in::range_of_dma_buf(file);
  errno = has_dma_buf ? EBADF : EOPNOTSUPP;
  if (!has_dma_buf || range.empty()) return nullptr;
  ++by_dma_buf;
  return stand_in::alias_of(&range[offset]);
}

// ibv_post_send is inline, and calls through the table of the context that this returns.
extern "C" [[gnu::visibility("default")]] ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = real_verb<ibv_context*(ibv_device*)>("ibv_open_device")(device);
  if (context != nullptr) really_post_send = std::exchange(context->ops.post_send, count_fences);
  return context;
}

}  // namespace gradwire::testing
