#include "harness.hpp"

EXAMPLE(allreduce, 4) {
#include "collectives.md"
  assert(values.back() == 0 + 1 + 2 + 3);
}

EXAMPLE(uneven_blocks, 3) {
  gw::Communicator world = gw::Communicator::connect();
#include "collectives.md#calls"
}

EXAMPLE(messages_round_a_ring, 3) {
  gw::Communicator world = gw::Communicator::connect();
  const int next = (world.rank() + 1) % 3, previous = (world.rank() + 2) % 3;
  std::vector<int> inbox(100'000), outbox(100'000, world.rank());
#include "collectives.md#send-and-receive"
  assert(inbox.back() == previous);
}

EXAMPLE(asynchronous_call, 2) {
  gw::Communicator world = gw::Communicator::connect();
  float values[] = {1, 2};
  const std::span bucket{values};
  const auto compute_something_else = [] {};
#include "collectives.md#asynchronous-calls"
  assert(values[1] == 4);
}

EXAMPLE(parts_of_a_job, 4) {
  gw::Communicator world = gw::Communicator::connect();
  const int host_number = world.rank() / 2;
#include "collectives.md#parts-of-a-job"
  assert(host.size() == 2 && across.rank() == host_number);
}

EXAMPLE(registered_memory, 2) {
  gw::Communicator world = gw::Communicator::connect();
  const std::size_t count = 100'000, first = 1000, length = 90'000;
#include "collectives.md#registered-memory"
}

std::atomic<bool> stop_requested;

EXAMPLE(interruption, 2) {
#include "collectives.md#ending"
  world.barrier();
}

EXAMPLE(settings, 2) {
#include "settings.md"
  world.barrier();
  assert(world.transport() == "tcp");
}

EXAMPLE(own_allgather, 2) {
  gw::Communicator other = gw::Communicator::connect();
  const int rank = other.rank(), size = other.size();
  const auto exchange_with_all = [&](const std::string& own) {
    constexpr std::size_t room = 4096;
    std::vector<std::uint8_t> blocks(2 * room);
    std::ranges::copy(own, &blocks[rank * room]);
    other.allgather(std::span{blocks});
    const auto* texts = reinterpret_cast<const char*>(blocks.data());
    return std::vector<std::string>{texts, texts + room};
  };
#include "rendezvous.md#the-programs-own-allgather"
  world.barrier();
}

EXAMPLE(a_worker_leaves, 3) {
  bool done = false;
  int rounds = 0;
  std::int64_t known_era = -1;
  const auto share_newest_state = [&](gw::Communicator& job) {
    job.allreduce(std::span{&rounds, 1}, gw::ReduceOp::max);
    return job.era();
  };
  const auto work = [&](gw::Communicator& job) {
    if (job.rank() == 2 && rounds == 2) std::_Exit(0);
    job.barrier();
    done = ++rounds == 6;
  };
#include "elastic.md"
  assert(world.size() == 2);
}

EXAMPLE(servers_as_threads, 4) {
  unsetenv("GRADWIRE_SERVERS");
#include "parameter-server.md#servers"
  assert(world.servers() == 4);
}

GPU_EXAMPLE(allreduce_on_a_gpu, 2) {
  gw::Communicator world = gw::Communicator::connect();
  const std::size_t count = 4;
  const gw::Tensor on_gpu = gw::Tensor::copy_of<float>({1, 2, 3, 4}, {4}, gw::Device::cuda(0));
  float* const values = on_gpu.data();
  void* const stream = nullptr;
  const auto produce = [](float*, std::size_t, void*) {};
#include "gpu-collectives.md"
  assert(on_gpu.to_vector().back() == 8);
}
