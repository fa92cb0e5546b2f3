// What gradwire asks of NCCL, and what it makes of NCCL's failures.

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

#include "base/settings.hpp"
#include "bindings/nccl/abi.hpp"
#include "cuda/collective/on_gpu.hpp"
#include "cuda/stand_in/device.hpp"
#include "cuda/stand_in/nccl_control.hpp"
#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/outcomes.hpp"
#include "support/wait_until.hpp"

namespace gradwire::testing {
namespace {

using namespace std::chrono_literals;
using stand_in::nccl_record;

/// Keeps GPU 1's rank from learning that NCCL has launched its kernel.
std::atomic<bool> withholds_launches;

/// Blocks questions to GPU 0 until NCCL is aborted, as CUDA does while the program is in cudaFree.
std::atomic<bool> holds_driver_lock;
std::atomic<bool> has_met_driver_lock;
std::atomic<std::uint64_t> aborts_that_free_it;

struct FreshNccl {
  FreshNccl() { stand_in::reset_nccl(); }
  ~FreshNccl() {
    withholds_launches = holds_driver_lock = has_met_driver_lock = false;
    stand_in::reset_nccl();
  }
  FreshNccl(const FreshNccl&) = delete;
  FreshNccl& operator=(const FreshNccl&) = delete;
};

/// Gives a variable a value, or none, and leaves it unset.
class Variable {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  Variable(const char* name, const char* value) : name_(name) {
    value == nullptr ? unsetenv(name) : setenv(name, value, 1);
  }
  ~Variable() { unsetenv(name_); }
  // NOLINTEND(concurrency-mt-unsafe)
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  const char* name_;
};

void sum_once(Communicator& world) {
  GpuBytes memory(gpu_for(world), 4);
  const Buffer buffer = memory.write(std::vector{1});
  world.allreduce(buffer, ReduceOp::sum, memory.stream());
  EXPECT(memory.read<int>(buffer) == std::vector{world.size()});
}

TEST_CASE_METHOD(FreshNccl, "NCCL's communicator is made for the first payload, and let go with ours") {
  run_ranks(2, [&](Communicator& world) {
    const Communicator unused = world.duplicate();
    const RegisteredMemory memory = world.allocate(8, gpu_for(world));
    world.allreduce({std::span<float>{}, gpu_for(world)});
    EXPECT(nccl_record().inits.empty());
    world.barrier();
    sum_once(world);
    sum_once(world);
  });
  const stand_in::NcclRecord record = nccl_record();
  REQUIRE(record.inits.size() == 2);
  for (const stand_in::NcclInit& init : record.inits) {
    CHECK(init.device == init.rank);
    CHECK_FALSE(init.blocking);
    CHECK(init.net_name.empty());
    CHECK(init.algorithm.empty());
  }
  CHECK(record.live_communicators == 0);
}

TEST_CASE_METHOD(FreshNccl, "an error of NCCL's fails its rank, and the others lose that rank") {
  const bool at_init = GENERATE(true, false);
  if (at_init) stand_in::spoil_nccl_init(1, ncclUnhandledCudaError);
  const std::vector<std::string> outcomes = outcomes_of(2, [&](Communicator& world) {
    sum_once(world);
    stand_in::break_nccl(world.rank(), world.rank() == 1 ? ncclUnhandledCudaError : ncclRemoteError);
    sum_once(world);
  });
  const auto cause = has_text(at_init ? "NCCL cannot connect the ranks" : "NCCL cannot carry out a call");
  CHECK_THAT(outcomes[0], has_text("PeerLost 1: allreduce") && cause);
  CHECK_THAT(outcomes[1], has_text("Error: allreduce") && cause);
  CHECK(nccl_record().live_communicators == 0);
}

TEST_CASE_METHOD(FreshNccl, "NCCL gets no call whose counts differ") {
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), 64);
    const Buffer all = memory.write(std::vector<int>(4));
    world.gather(memory.write(std::vector<int>(2 + world.rank()), 4), all, 0, memory.stream());
  };
  for (const std::string& outcome : outcomes_of(2, body))
    CHECK_THAT(outcome, has_text("Mismatch: gather #1"));
  CHECK(nccl_record().inits.empty());
}

TEST_CASE_METHOD(FreshNccl, "a rank that is lost amid sends and receives is named, and they are stopped") {
  const std::vector<std::string> outcomes = outcomes_of(2, [&](Communicator& world) {
    sum_once(world);
    GpuBytes memory(gpu_for(world), 16);
    const Buffer input = memory.write(std::vector{1, 2});
    stand_in::break_nccl(world.rank(), ncclSuccess);
    Work work = world.alltoall_async(input, memory.write(std::vector{0, 0}, 2), memory.stream());
    wait_until([] { return nccl_record().queued == 4; });
    if (world.rank() == 1) world.abort("it has had enough");
    work.wait();
  });
  CHECK_THAT(outcomes[0], has_text("PeerLost 1: alltoall #2"));
  CHECK(nccl_record().live_communicators == 0);
}

TEST_CASE_METHOD(FreshNccl, "an init that never ends is a timeout") {
  stand_in::spoil_nccl_init(1, ncclInProgress);
  for (const std::string& outcome : outcomes_of(2, sum_once, {.peer_timeout = 4s, .stall_timeout = 1s}))
    CHECK_THAT(outcome, has_text("Timeout: allreduce #1") && has_text("for NCCL to connect them") &&
                            has_text("NCCL_SOCKET_IFNAME"));
  CHECK(nccl_record().live_communicators == 0);
}

TEST_CASE_METHOD(FreshNccl,
                 "a call that NCCL never finishes is named, and no rank is blamed for later ones") {
  const auto body = [](Communicator& world) {
    GpuBytes memory(gpu_for(world), 4);
    const Buffer buffer = memory.write(std::vector{1});
    world.allreduce(buffer, ReduceOp::sum, memory.stream());
    stand_in::break_nccl(world.rank(), ncclSuccess);
    Work stuck = world.allreduce_async(buffer);
    const Work later = world.rank() == 0 ? world.allreduce_async(buffer) : Work{};
    stuck.wait();
  };
  for (const std::string& outcome : outcomes_of(2, body, {.peer_timeout = 4s, .stall_timeout = 2s}))
    CHECK_THAT(
        outcome,
        has_text("in allreduce #2 (sum of 1 int32 on a GPU), which all ranks have made, for NCCL to finish"));
}

TEST_CASE_METHOD(FreshNccl, "NCCL is aborted even while the thread that drives is stuck in CUDA") {
  const bool closes = GENERATE(true, false);
  const std::vector<std::string> outcomes = outcomes_of(2, [&](Communicator& world) {
    GpuBytes memory(gpu_for(world), 4);
    const Buffer buffer = memory.write(std::vector{1});
    world.allreduce(buffer, ReduceOp::sum, memory.stream());
    stand_in::break_nccl(world.rank(), ncclSuccess);
    Work work = world.allreduce_async(buffer);
    wait_until([] { return nccl_record().queued == 4; });
    aborts_that_free_it = closes ? 1 : 2;
    holds_driver_lock = true;
    wait_until([] { return has_met_driver_lock.load(); });
    if (world.rank() == 0 && closes) world.close();
    if (world.rank() == 1 && !closes) world.abort("it has had enough");
    work.wait();
  });
  CHECK_THAT(outcomes[0], has_text(closes ? "Cancelled: " : "PeerLost 1: "));
}

TEST_CASE_METHOD(FreshNccl, "a rank that closes with several calls in NCCL is lost, whatever NCCL says") {
  const ncclResult_t echo = GENERATE(ncclSuccess, ncclSystemError, ncclRemoteError);
  const std::vector<std::string> outcomes = outcomes_of(2, [&](Communicator& world) {
    GpuBytes memory(gpu_for(world), 4);
    const Buffer buffer = memory.write(std::vector{1});
    world.allreduce(buffer, ReduceOp::sum, memory.stream());
    stand_in::break_nccl(world.rank(), ncclSuccess);
    std::array<Work, 3> works;
    for (Work& work : works) work = world.allreduce_async(buffer);
    wait_until([] { return nccl_record().queued == 2 * 4; });
    if (world.rank() == 1) {
      stand_in::break_nccl(0, echo);
      std::this_thread::sleep_for(50ms);
      world.close();
    }
    EXPECT(outcome_of([&] { works.back().wait(); }) != "ok");
    // An aborted kernel spoils its buffer, and must have done so by now.
    const int afterwards = *reinterpret_cast<const int*>(stand_in::alias_of(buffer.data));
    finish_all_work(buffer.device);
    EXPECT(memory.read<int>(buffer) == std::vector{afterwards});
    works.front().wait();
  });
  CHECK_THAT(outcomes[0], has_text("PeerLost 1: ") && has_text("closed the communicator"));
  CHECK_THAT(outcomes[1], has_text("Cancelled: "));
  CHECK(nccl_record().aborts == 2);
}

TEST_CASE_METHOD(FreshNccl, "a call does not succeed just because this rank's kernel has ended") {
  const std::vector<std::string> outcomes = outcomes_of(2, [&](Communicator& world) {
    sum_once(world);
    withholds_launches = true;
    if (world.rank() == 0) return sum_once(world);
    GpuBytes memory(gpu_for(world), 4);
    const Work work = world.allreduce_async(memory.write(std::vector{1}), ReduceOp::sum, memory.stream());
    wait_until([] { return nccl_record().completed > 2; });
    std::this_thread::sleep_for(50ms);
    world.abort("its kernel may have been cut short");
  });
  CHECK_THAT(outcomes[0], has_text("PeerLost 1: allreduce #2"));
}

TEST_CASE_METHOD(FreshNccl, "a named transport reaches NCCL through the plugin, with the job's settings") {
  const Variable other_transport("GRADWIRE_TRANSPORT", "verbs");
  const auto body = [](Communicator& world) {
    sum_once(world);
    EXPECT(world.transport(gpu_for(world)) == "nccl/tcp");
  };
  for (int job = 0; job < 2; ++job) run_ranks(2, body, {.transport = "tcp"});  // NCCL unloads it in between
  REQUIRE(nccl_record().inits.size() == 4);
  for (const stand_in::NcclInit& init : nccl_record().inits) {
    CHECK(init.net_name == "gradwire");
    CHECK(init.net_plugin.empty());
  }

  // As NCCL looks for it.
  void* library = dlopen("libnccl-net.so", RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library != nullptr);
  const auto& plugin = *static_cast<const nccl::Plugin*>(dlsym(library, "ncclNetPlugin_v10"));
  nccl::Properties device{};
  REQUIRE(plugin.properties(0, &device) == nccl::Result::success);
  CHECK(std::string(plugin.name) == "gradwire");
  CHECK(std::string(device.name) == "lo");

  for (const std::string& outcome : outcomes_of(2, sum_once, {.transport = "tcp", .rdma = {.gid_index = 3}}))
    CHECK_THAT(outcome, has_text("already runs over tcp at 127.0.0.1"));
}

TEST_CASE("variables that overrule what NCCL is asked for are an error") {
  const auto [name, value] = GENERATE(table<const char*, const char*>({{"NCCL_NET", "IB"},
                                                                       {"NCCL_NET_PLUGIN", "none"},
                                                                       {"NCCL_COMM_BLOCKING", "1"},
                                                                       {"NCCL_COMM_ID", "127.0.0.1:7000"},
                                                                       {"NCCL_LAUNCH_ORDER_IMPLICIT", "1"}}));
  const Variable variable(name, value);
  for (const std::string& outcome : outcomes_of(2, sum_once, {.transport = "tcp"}))
    CHECK_THAT(outcome, has_text(std::string(name) + "=" + value));
}

TEST_CASE_METHOD(FreshNccl, "an algorithm is asked for only if it is named, and never over the user's head") {
  const auto [algorithm, value] =
      GENERATE(table<std::string, std::string>({{"auto", ""}, {"ring", "ring"}, {"tree", "allreduce:tree"}}));
  const Variable variable("NCCL_ALGO", nullptr);
  run_ranks(2, sum_once, {.gpu = {.nccl_algorithm = algorithm}});
  CHECK(nccl_record().inits.at(0).algorithm == value);

  if (algorithm == "auto") return;
  const Variable users("NCCL_ALGO", "NVLS");
  CHECK_THAT(outcome_of([algorithm = algorithm] {
               Communicator::connect({.size = 1, .gpu = {.nccl_algorithm = algorithm}});
             }),
             has_text("InvalidArgument") && has_text("has NCCL_ALGO=NVLS"));
  CHECK(environment("NCCL_ALGO") == "NVLS");
}

}  // namespace
}  // namespace gradwire::testing

extern "C" [[gnu::visibility("default")]] ncclResult_t ncclCommGetAsyncError(ncclComm_t comm,
                                                                             ncclResult_t* state) {
  static const auto real = reinterpret_cast<decltype(&ncclCommGetAsyncError)>(dlsym(RTLD_NEXT, __func__));
  const ncclResult_t result = real(comm, state);
  if (gradwire::testing::withholds_launches && gradwire::stand_in::current_device() == 1)
    *state = ncclInProgress;
  return result;
}

extern "C" [[gnu::visibility("default")]] cudaError_t cudaEventQuery(cudaEvent_t event) {
  using namespace gradwire::testing;
  static const auto real = reinterpret_cast<decltype(&cudaEventQuery)>(dlsym(RTLD_NEXT, __func__));
  if (holds_driver_lock && gradwire::stand_in::current_device() == 0) {
    has_met_driver_lock = true;
    while (nccl_record().aborts < aborts_that_free_it) std::this_thread::sleep_for(1ms);
  }
  return real(event);
}
