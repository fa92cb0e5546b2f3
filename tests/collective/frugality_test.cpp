// What a blocking call does without. This program replaces some of the C and C++ libraries' functions with
// ones that count.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cstdlib>
#include <new>

#include "support/catch.hpp"
#include "support/expect.hpp"
#include "support/ranks.hpp"

namespace {

struct Spending {
  int allocations = 0;
  int locks = 0;
  int system_calls = 0;
};
thread_local Spending spent;

template <class Function, class... Arguments>
auto call_original(Function* /*replacement*/, const char* name, Arguments... arguments) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

#pragma GCC diagnostic ignored "-Wmismatched-new-delete"
#pragma GCC visibility push(default)

void* operator new(std::size_t bytes) {
  ++spent.allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  ++spent.locks;
  return call_original(pthread_mutex_lock, __func__, mutex);
}

// Those that a link over shared memory makes, to wake its peer and to look for news.
ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  ++spent.system_calls;
  return call_original(sendmsg, __func__, socket, message, flags);
}

ssize_t recvmsg(int socket, msghdr* message, int flags) {
  ++spent.system_calls;
  return call_original(recvmsg, __func__, socket, message, flags);
}

int eventfd_write(int descriptor, eventfd_t value) {
  ++spent.system_calls;
  return call_original(eventfd_write, __func__, descriptor, value);
}

#pragma GCC visibility pop

namespace gradwire::testing {
namespace {

// Under ThreadSanitizer a large reduction takes so long that the peer always goes to sleep.
#ifdef __SANITIZE_THREAD__
constexpr int many = 5'000;
#else
constexpr int many = 200'000;
#endif

// A rank that waits long goes to sleep, and that does take a lock. So the ranks try until none had to.
bool can_be_free(Communicator& world, const std::function<void()>& call) {
  for (int attempt = 0; attempt < 2000; ++attempt) {
    spent = {};
    call();
    int total = spent.allocations + spent.locks + spent.system_calls;
    world.allreduce(std::span{&total, 1});
    if (total == 0) return true;
  }
  return false;
}

TEST_CASE("over shared memory, a call takes no memory, no lock and no system call") {
  const std::size_t count = GENERATE(2, many);
  const auto body = [&](Communicator& world) {
    EXPECT(spent.allocations > 0 && spent.locks > 0);  // connecting was counted
    const RegisteredMemory memory = world.allocate(count * sizeof(float));
    const std::span registered = memory.as<float>();
    std::vector<float> floats(count);
    std::vector<BFloat16> halves(count);
    const std::array counts{std::size_t{0}, count};
    EXPECT(can_be_free(world, [&] { world.barrier(); }));
    EXPECT(can_be_free(world, [&] { world.allreduce(std::span{floats}); }));
    EXPECT(can_be_free(world, [&] { world.allreduce(registered); }));
    EXPECT(can_be_free(world, [&] { world.allreduce(std::span{halves}, ReduceOp::average); }));
    EXPECT(can_be_free(world, [&] { world.reduce(registered, 1); }));
    EXPECT(can_be_free(world, [&] { world.allgather({registered, counts}); }));
    EXPECT(can_be_free(world, [&] { world.alltoall(std::span{floats}, registered); }));
    EXPECT(can_be_free(
        world, [&] { world.rank() == 0 ? world.send(registered, 1) : world.receive(std::span{floats}, 0); }));
    EXPECT(can_be_free(world, [&] { world.barrier(); }));  // idle messages cost nothing
  };
  REQUIRE_NOTHROW(run_ranks(2, body, {.transport = "shm"}));
}

}  // namespace
}  // namespace gradwire::testing
