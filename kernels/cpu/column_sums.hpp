#pragma once

#include <functional>

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cpu {

/// Rows that are few enough to be summed in float32.
struct Run {
  Index begin;
  Index end;
  /// Zeros, as many as there are sums, for the run's own.
  float* partial;
  /// Where it then adds them.
  double* totals;
};

/// Makes `width` sums over rows, with bits that do not depend on the number of threads.
void sum_over_rows(Index rows, Index width, double* sums, const std::function<void(const Run&)>& add_run);

}  // namespace gradwire::kernels::cpu
