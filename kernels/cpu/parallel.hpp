#pragma once

// Loops over OpenMP's threads, which oneDNN uses too: a pool of our own would fight it for the cores.

#include <algorithm>
#include <functional>

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cpu {

/// Sets the calling thread's OpenMP team size, and gives the host program its own back afterwards.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int previous_;
};

/// Part `number` of a loop: iterations `begin` to `end`.
struct Part {
  int number;
  Index begin;
  Index end;
};

/// Into how many parts a loop is worth dividing. `cost` is roughly one iteration's processor cycles.
int parts_for(Index iterations, Index cost);

/// Runs equal parts of a loop, each on a thread, and rethrows an exception from any of them.
void run_parts(Index iterations, int parts, const std::function<void(Part)>& body);

/// Calls `body(begin, end)` on ranges that cover the loop.
template <class Body>
void parallel_for(Index iterations, Index cost, const Body& body) {
  const auto run_part = [&body](Part part) { body(part.begin, part.end); };
  run_parts(iterations, parts_for(iterations, cost), run_part);
}

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

}  // namespace gradwire::kernels::cpu
