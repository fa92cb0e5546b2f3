#include "kernels/cpu/column_sums.hpp"

#include <algorithm>

#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/parallel.hpp"

namespace gradwire::kernels::cpu {

void sum_over_rows(Index rows, Index width, double* sums, const std::function<void(const Run&)>& add_run) {
  constexpr Index run_rows = 64;
  constexpr Index most_groups = 64;
  const Index runs = divide_up(rows, run_rows);
  const Index groups = std::min(runs, most_groups);
  const ScratchOf<double> block(groups * width);
  double* const totals = block.data();
  parallel_for(groups, rows * width / 4 / std::max<Index>(groups, 1), [&](Index begin, Index end) {
    const Scratch partial(width);
    for (Index group = begin; group < end; ++group) {
      std::fill_n(totals + group * width, width, 0.0);
      for (Index run = group * runs / groups; run < (group + 1) * runs / groups; ++run) {
        std::fill_n(partial.data(), width, 0.0F);
        add_run(
            {run * run_rows, std::min(rows, (run + 1) * run_rows), partial.data(), totals + group * width});
      }
    }
  });
  std::fill_n(sums, width, 0.0);
  for (Index group = 0; group < groups; ++group) {
    for (Index i = 0; i < width; ++i) sums[i] += totals[group * width + i];
  }
}

}  // namespace gradwire::kernels::cpu
