#include "kernels/cpu/parallel.hpp"

#include <omp.h>

#include <atomic>
#include <bit>
#include <cfenv>
#include <exception>
#include <optional>
#include <utility>

#include "kernels/cpu/fixed_division.hpp"
#include "kernels/cpu/team.hpp"

namespace gradwire::kernels::cpu {
namespace {

/// Waking a thread costs about this many cycles.
constexpr Index least_cycles_a_part = 30'000;

/// Under a FixedDivision. More parts would keep more threads busy, but each has its own cost to set up.
constexpr Index most_fixed_parts = 8;
/// A single thread pays that cost too, and gains nothing by it.
constexpr Index least_cycles_a_fixed_part = 4 * least_cycles_a_part;

thread_local bool is_fixed = false;
/// Under a FixedDivision, the limit that OpenMP is not told of.
thread_local int fixed_threads = 1;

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
  /// For a team under a FixedDivision: the caller's rounding mode and treatment of denormals.
  std::optional<std::fenv_t> environment;
};

void run_part(Loop& loop, int number) noexcept {
  synchronise();
  std::fenv_t own{};
  if (loop.environment) {
    omp_set_num_threads(1);  // whatever OMP_NUM_THREADS says of nested teams
    std::fegetenv(&own);
    std::fesetenv(&*loop.environment);
  }
  try {
    loop.body({number, loop.iterations * number / loop.parts, loop.iterations * (number + 1) / loop.parts});
  } catch (...) {
    if (!loop.failed.test_and_set()) loop.error = std::current_exception();
  }
  if (loop.environment) std::fesetenv(&own);
  synchronise();
}

/// Runs this thread's range of the parts. The first threads take what does not divide.
__attribute__((no_sanitize("thread"))) void run_share(void* shared) {
  Loop& loop = *static_cast<Loop*>(shared);
  const int member = omp_get_thread_num();
  const int each = loop.parts / omp_get_num_threads();
  const int rest = loop.parts % omp_get_num_threads();
  const int begin = member * each + std::min(member, rest);
  const int end = begin + each + (member < rest ? 1 : 0);
  for (int number = begin; number < end; ++number) run_part(loop, number);
}

void run_on_threads(Loop& loop, int threads) {
  synchronise();
  run_on_team(threads, run_share, &loop);
  synchronise();
}

/// A part must not be able to tell which thread it is on. So none divides its loops again.
void run_fixed_parts(Loop& loop) {
  is_fixed = false;
  if (fixed_threads == 1) {
    for (int number = 0; number < loop.parts; ++number) run_part(loop, number);
  } else {
    std::fegetenv(&loop.environment.emplace());
    run_on_threads(loop, fixed_threads);
  }
  is_fixed = true;
}

}  // namespace

FixedDivision::FixedDivision(bool wanted) : was_on_(std::exchange(is_fixed, is_fixed || wanted)) {}

FixedDivision::~FixedDivision() { is_fixed = was_on_; }

bool FixedDivision::is_on() { return is_fixed; }

bool FixedDivision::has_one_thread() { return is_fixed && fixed_threads == 1; }

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
  fixed_threads = threads;
  omp_set_num_threads(is_fixed ? 1 : threads);
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(previous_); }

int parts_for(Index iterations, Index cost) {
  const Index least_cycles = is_fixed ? least_cycles_a_fixed_part : least_cycles_a_part;
  const Index worthwhile = iterations / divide_up(least_cycles, std::max<Index>(cost, 1));
  if (is_fixed) {
    const auto parts = static_cast<unsigned>(std::clamp<Index>(worthwhile, 1, most_fixed_parts));
    return static_cast<int>(std::bit_floor(parts));  // which shares out evenly most often
  }
  if (omp_in_parallel() != 0) return 1;
  return static_cast<int>(std::clamp<Index>(worthwhile, 1, omp_get_max_threads()));
}

void run_parts(Index iterations, int parts, const std::function<void(Part)>& body) {
  if (parts == 1) {
    body({0, 0, iterations});
    return;
  }
  Loop loop{iterations, parts, body};
  is_fixed ? run_fixed_parts(loop) : run_on_threads(loop, omp_get_max_threads());
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace gradwire::kernels::cpu
