#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include <cmath>
#include <vector>

#include "kernels/cpu/column_sums.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

void normalise_row(const LayerNorm norm, Index row) {
  const Index count = norm.columns;
  const float* const x = norm.x + row * count;
  float* const y = norm.y + row * count;
  Vector sum = zero();
  for (Index i = 0; i < count; i += lanes) sum += load_some(x + i, count - i);
  const float mean = total(sum) / static_cast<float>(count);
  Vector squares = zero();
  for (Index i = 0; i < count; i += lanes) {
    const Vector centred = load_some(x + i, count - i, mean) - splat(mean);
    squares = hn::MulAdd(centred, centred, squares);
  }
  const float inverse = 1 / std::sqrt(total(squares) / static_cast<float>(count) + norm.eps);
  norm.by_row.mean[row] = mean;
  norm.by_row.inverse_deviation[row] = inverse;
#pragma omp simd
  for (Index i = 0; i < count; ++i) y[i] = (x[i] - mean) * inverse * norm.weight[i] + norm.bias[i];
}

/// Adds the row's terms to `dbias` and `dweight`.
void backward_row(const LayerNormBackward norm, Index row, float* dbias, float* dweight) {
  const Index count = norm.columns;
  const float* const x = norm.x + row * count;
  const float* const dy = norm.dy + row * count;
  const float mean = norm.by_row.mean[row];
  const float inverse = norm.by_row.inverse_deviation[row];
  Vector sum = zero();
  Vector aligned = zero();
  for (Index i = 0; i < count; i += lanes) {
    const Index left = count - i;
    const Vector gradient = load_some(dy + i, left);
    const Vector product = gradient * (load_some(x + i, left, mean) - splat(mean)) * splat(inverse);
    const Vector weight = load_some(norm.weight + i, left);
    store_some(load_some(dbias + i, left) + gradient, dbias + i, left);
    store_some(load_some(dweight + i, left) + product, dweight + i, left);
    sum = hn::MulAdd(gradient, weight, sum);
    aligned = hn::MulAdd(product, weight, aligned);
  }
  if (norm.dx == nullptr) return;

  const Vector shift = splat(total(sum) / static_cast<float>(count));
  const Vector slope = splat(total(aligned) / static_cast<float>(count) * inverse);
  float* const dx = norm.dx + row * count;
  for (Index i = 0; i < count; i += lanes) {
    const Index left = count - i;
    const Vector weighted = load_some(dy + i, left) * load_some(norm.weight + i, left);
    const Vector term = (weighted - shift - slope * (load_some(x + i, left) - splat(mean))) * splat(inverse);
    store_some(norm.accumulate ? load_some(dx + i, left) + term : term, dx + i, left);
  }
}

void backward_run(const LayerNormBackward& norm, const Run& run) {
  for (Index row = run.begin; row < run.end; ++row)
    backward_row(norm, row, run.partial, run.partial + norm.columns);
  for (Index i = 0; i < 2 * norm.columns; ++i) run.totals[i] += run.partial[i];
}

}  // namespace

void run_layer_norm(const LayerNorm& norm) {
  parallel_for(norm.rows, norm.columns / 2 + 50, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) normalise_row(norm, row);
  });
}

void run_layer_norm_backward(const LayerNormBackward& norm) {
  std::vector<double> sums(static_cast<std::size_t>(2 * norm.columns));
  sum_over_rows(norm.rows, 2 * norm.columns, sums.data(), [&](const Run& run) { backward_run(norm, run); });
  for (Index i = 0; i < norm.columns; ++i) {
    if (norm.dbias != nullptr) norm.dbias[i] = static_cast<float>(sums[i]);
    if (norm.dweight != nullptr) norm.dweight[i] = static_cast<float>(sums[norm.columns + i]);
  }
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {
GRADWIRE_DISPATCH(LayerNorm, run_layer_norm)
GRADWIRE_DISPATCH(LayerNormBackward, run_layer_norm_backward)
}  // namespace gradwire::kernels::cpu
#endif
