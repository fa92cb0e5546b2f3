#include <algorithm>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"

namespace gradwire::kernels::cpu {

void run(const Lookup& lookup) {
  const Index width = lookup.shape.width;
  parallel_for(lookup.shape.count, width / 4 + 10, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      std::copy_n(lookup.table + lookup.index[i] * width, width, lookup.y + i * width);
  });
}

void run(const LookupBackward& lookup) {
  constexpr Index band = 64;
  const Index width = lookup.shape.width;
  // Indices repeat, so threads share out the columns.
  parallel_for(divide_up(width, band), lookup.shape.count * band / 2, [&](Index first_band, Index end_band) {
    const Index end = std::min(width, end_band * band);
    for (Index i = 0; i < lookup.shape.count; ++i) {
      float* const row = lookup.dtable + lookup.index[i] * width;
      const float* const dy = lookup.dy + i * width;
#pragma omp simd
      for (Index column = first_band * band; column < end; ++column) row[column] += dy[column];
    }
  });
}

}  // namespace gradwire::kernels::cpu
