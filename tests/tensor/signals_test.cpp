// A host program's signal handlers, during ops.

#include <pthread.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>

#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "support/catch.hpp"

namespace gradwire {
namespace {

std::atomic<int> handled;
std::atomic<int> off_the_stack;
std::atomic<std::uintptr_t> main_stack_end;

/// A thread's stack ends at its descriptor, except for the main thread's.
void note_stack(int /*signal*/) {
  constexpr std::uintptr_t stack_bytes = 4 << 20;
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const std::uintptr_t end = gettid() == getpid() ? main_stack_end.load() : pthread_self();
  ++handled;
  if (end - frame > stack_bytes) ++off_the_stack;
}

TEST_CASE("a signal during a product is handled on a stack, and not in oneDNN's part of the heap") {
  set_threads(GENERATE(1, 3));
  const Tensor x = Tensor::full({2, 256}, 1, Device::cpu());
  const Tensor wide = Tensor::full({96, 1000}, 1, Device::cpu());
  const Tensor weight = Tensor::full({128, 256}, 1, Device::cpu());
  main_stack_end = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  handled = off_the_stack = 0;
  const auto before = std::signal(SIGALRM, note_stack);
  const itimerval often{{0, 200}, {0, 200}};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (handled < 500 && off_the_stack == 0) {
    linear(x, weight);
    linear(wide, wide);
  }
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);
  std::signal(SIGALRM, SIG_IGN);  // which drops one that is still pending
  std::signal(SIGALRM, before);
  set_threads(0);
  CHECK(off_the_stack == 0);
}

}  // namespace
}  // namespace gradwire
