#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cpp"
#include <hwy/foreach_target.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

// Short runs are summed in float32 for speed, and their sums in float64, so that error does not grow with
// the length.
constexpr Index run_vectors = 128;

template <bool Squares>
HWY_INLINE Vector add_term(Vector sum, Vector x) {
  return Squares ? hn::MulAdd(x, x, sum) : sum + x;
}

template <bool Squares>
double sum_row(const float* x, Index count) {
  double sum = 0;
  for (Index i = 0; i < count;) {
    const Index end = std::min(count, i + run_vectors * lanes);
    Vector sums[4] = {zero(), zero(), zero(), zero()};
    for (; i + 4 * lanes <= end; i += 4 * lanes) {
      for (Index v = 0; v < 4; ++v) sums[v] = add_term<Squares>(sums[v], load(x + i + v * lanes));
    }
    for (; i < end; i += lanes) sums[0] = add_term<Squares>(sums[0], load_some(x + i, end - i));
    sum += total((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return sum;
}

constexpr Index band = 256;

/// Sums columns `first` to `first + band` of an [extent, inner] matrix.
void sum_band(const Sum& sum, const float* x, float* y, Index first) {
  const Index width = std::min(band, sum.shape.inner - first);
  std::array<double, band> totals{};
  for (Index start = 0; start < sum.shape.extent; start += run_vectors) {
    std::array<float, band> partial{};
    for (Index row = start; row < std::min(sum.shape.extent, start + run_vectors); ++row) {
      const float* const values = x + row * sum.shape.inner + first;
      for (Index i = 0; i < width; ++i) partial[i] += values[i];
    }
    for (Index i = 0; i < width; ++i) totals[i] += partial[i];
  }
  for (Index i = 0; i < width; ++i) y[first + i] = static_cast<float>(totals[i] / sum.divisor);
}

/// Large finite values overflow when they are squared in float32.
double wide_sum_of_squares(const float* x, Index count) {
  return std::accumulate(x, x + count, 0.0, [](double sum, double value) { return sum + value * value; });
}

}  // namespace

void run_sum(const Sum& sum) {
  const Index extent = sum.shape.extent;
  const Index inner = sum.shape.inner;
  const Index bands = divide_up(inner, band);
  parallel_for(sum.shape.outer * bands, extent * std::min(inner, band) / 4, [&](Index begin, Index end) {
    for (Index job = begin; job < end; ++job) {
      const Index outer = job / bands;
      const float* const x = sum.x + outer * extent * inner;
      if (inner == 1) {
        sum.y[outer] = static_cast<float>(sum_row<false>(x, extent) / sum.divisor);
      } else {
        sum_band(sum, x, sum.y + outer * inner, job % bands * band);
      }
    }
  });
}

double sum_of_squares(const float* x, Index total) {
  constexpr Index block = 1 << 16;
  std::vector<double> sums(static_cast<std::size_t>(divide_up(total, block)));
  parallel_for(std::ssize(sums), block / 4, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index count = std::min(block, total - i * block);
      sums[i] = sum_row<true>(x + i * block, count);
      if (std::isinf(sums[i])) sums[i] = wide_sum_of_squares(x + i * block, count);
    }
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void run_sums_of_squares(const SumsOfSquares& sums) {
  double* result = sums.results;
  for (const auto [offset, count] : sums.segments) *result++ = sum_of_squares(sums.x + offset, count);
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {

GRADWIRE_DISPATCH(Sum, run_sum)
GRADWIRE_DISPATCH(SumsOfSquares, run_sums_of_squares)

void run(const ArgMax& search) {
  const Index extent = search.shape.extent;
  const Index inner = search.shape.inner;
  parallel_for(search.shape.outer * inner, extent, [&](Index begin, Index end) {
    for (Index job = begin; job < end; ++job) {
      const float* const x = search.x + job / inner * extent * inner + job % inner;
      Index best = 0;
      for (Index i = 1; i < extent && !std::isnan(x[best * inner]); ++i) {
        if (!(x[i * inner] <= x[best * inner])) best = i;
      }
      search.y[job] = best;
    }
  });
}

}  // namespace gradwire::kernels::cpu
#endif
