#include "kernels/cpu/parallel.hpp"

#include <omp.h>

#include <atomic>
#include <exception>

namespace gradwire::kernels::cpu {
namespace {

/// Waking a thread costs about this many cycles.
constexpr Index least_cycles_a_part = 30'000;

/// ThreadSanitizer cannot see the order that OpenMP's runtime keeps, so forks and joins also pass through
/// this.
void synchronise() {
  static std::atomic<unsigned> passes;
  passes.fetch_add(1, std::memory_order_acq_rel);
}

struct Loop {
  Index iterations;
  int parts;
  const std::function<void(Part)>& body;
  std::atomic_flag failed;
  std::exception_ptr error;
};

void run_part(Loop& loop, int number) noexcept {
  synchronise();
  try {
    loop.body({number, loop.iterations * number / loop.parts, loop.iterations * (number + 1) / loop.parts});
  } catch (...) {
    if (!loop.failed.test_and_set()) loop.error = std::current_exception();
  }
  synchronise();
}

__attribute__((no_sanitize("thread"))) void fork_and_join(Loop& loop, int parts) {
#pragma omp parallel for schedule(static, 1)
  for (int number = 0; number < parts; ++number) run_part(loop, number);
}

}  // namespace

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) { omp_set_num_threads(threads); }

ThreadLimit::~ThreadLimit() { omp_set_num_threads(previous_); }

int parts_for(Index iterations, Index cost) {
  if (omp_in_parallel() != 0) return 1;
  const Index worthwhile = iterations / divide_up(least_cycles_a_part, std::max<Index>(cost, 1));
  return static_cast<int>(std::clamp<Index>(worthwhile, 1, omp_get_max_threads()));
}

void run_parts(Index iterations, int parts, const std::function<void(Part)>& body) {
  if (parts == 1) {
    body({0, 0, iterations});
    return;
  }
  Loop loop{iterations, parts, body};
  synchronise();
  fork_and_join(loop, parts);
  synchronise();
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace gradwire::kernels::cpu
