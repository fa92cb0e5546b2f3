#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/batch_statistics.hpp"
#include "kernels/cpu/column_sums.hpp"
#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;

HWY_INLINE void store_passes(Vector y, std::uint8_t* to, Index count) {
  const auto stopped = hn::RebindMask(Integers{}, y <= zero());
  const auto passes = hn::DemoteTo(Bytes{}, hn::IfThenZeroElse(stopped, hn::Set(Integers{}, 1)));
  if (count >= lanes) return hn::StoreU(passes, Bytes{}, to);
  std::array<std::uint8_t, lanes> padded;
  hn::StoreU(passes, Bytes{}, padded.data());
  std::copy_n(padded.data(), count, to);
}

HWY_INLINE Vector where_it_passes(Vector dy, const std::uint8_t* passes) {
  const auto wide = hn::PromoteTo(Integers{}, hn::LoadU(Bytes{}, passes));
  return hn::IfThenZeroElse(hn::RebindMask(Floats{}, wide == hn::Zero(Integers{})), dy);
}

HWY_INLINE Vector load_dz(const BatchNormHistory& history, Index offset, Index count) {
  const Vector dy = load_some(history.dy + offset, count);
  if (history.passes == nullptr) return dy;
  if (count >= lanes) return where_it_passes(dy, history.passes + offset);
  std::array<std::uint8_t, lanes> padded{};
  std::copy_n(history.passes + offset, count, padded.data());
  return where_it_passes(dy, padded.data());
}

/// Sums the distances from the run's first row, whose squares do not cancel as those of the values would.
void add_moments(const BatchMoments moments, const Run run) {
  const Index columns = moments.columns;
  const float* const origin = moments.x + run.begin * columns;
  float* const sums = run.partial;
  float* const squares = run.partial + columns;
  for (Index row = run.begin + 1; row < run.end; ++row) {
    const float* const x = moments.x + row * columns;
#pragma omp simd
    for (Index i = 0; i < columns; ++i) {
      const float distance = x[i] - origin[i];
      sums[i] += distance;
      squares[i] += distance * distance;
    }
  }
  const auto rows = static_cast<double>(run.end - run.begin);
#pragma omp simd
  for (Index i = 0; i < columns; ++i) {
    const double base = origin[i];
    run.totals[i] += sums[i] + rows * base;
    run.totals[columns + i] += squares[i] + base * (2.0 * sums[i] + rows * base);
  }
}

void normalise(const BatchNorm norm, const float* scale, Index begin, Index end) {
  for (Index row = begin; row < end; ++row) {
    for (Index i = 0; i < norm.columns; i += lanes) {
      const Index left = norm.columns - i;
      const Index offset = row * norm.columns + i;
      const Vector centred = load_some(norm.x + offset, left) - load_some(norm.by_column.mean + i, left);
      Vector y = hn::MulAdd(centred, load_some(scale + i, left), load_some(norm.bias + i, left));
      if (norm.residual != nullptr) y += load_some(norm.residual + offset, left);
      if (norm.passes != nullptr) store_passes(y, norm.passes + offset, left);
      store_some(norm.relu ? relu(y) : y, norm.y + offset, left);
    }
  }
}

void add_gradient_sums(const BatchNormHistory history, const Run run) {
  const Index columns = history.columns;
  float* const sums = run.partial;
  float* const aligned = run.partial + columns;
  for (Index row = run.begin; row < run.end; ++row) {
    for (Index i = 0; i < columns; i += lanes) {
      const Index left = columns - i;
      const Vector dz = load_dz(history, row * columns + i, left);
      const Vector centred =
          load_some(history.x + row * columns + i, left) - load_some(history.by_column.mean + i, left);
      store_some(load_some(sums + i, left) + dz, sums + i, left);
      store_some(hn::MulAdd(dz, centred, load_some(aligned + i, left)), aligned + i, left);
    }
  }
#pragma omp simd
  for (Index i = 0; i < columns; ++i) {
    run.totals[i] += sums[i];
    run.totals[columns + i] += aligned[i] * history.by_column.inverse_deviation[i];
  }
}

/// dx = (dz - shift - slope * (x - mean)) * scale
struct InputGradient {
  float* shift;
  float* slope;
  float* scale;
};

void write_gradients(const BatchNormBackward norm, const InputGradient rule, Index begin, Index end) {
  const BatchNormHistory& history = norm.history;
  for (Index row = begin; row < end; ++row) {
    for (Index i = 0; i < history.columns; i += lanes) {
      const Index left = history.columns - i;
      const Index offset = row * history.columns + i;
      Vector dz = load_dz(history, offset, left);
      if (norm.dresidual != nullptr) store_some(dz, norm.dresidual + offset, left);
      if (norm.dx == nullptr) continue;
      if (norm.sums != nullptr) {
        const Vector centred =
            load_some(history.x + offset, left) - load_some(history.by_column.mean + i, left);
        dz = hn::NegMulAdd(load_some(rule.slope + i, left), centred, dz - load_some(rule.shift + i, left));
      }
      store_some(dz * load_some(rule.scale + i, left), norm.dx + offset, left);
    }
  }
}

}  // namespace

void run_batch_moments(const BatchMoments& moments) {
  sum_over_rows(moments.rows, 2 * moments.columns, moments.sums,
                [&](const Run& run) { add_moments(moments, run); });
  moments.sums[2 * moments.columns] = static_cast<double>(moments.rows);
}

void run_batch_norm(const BatchNorm& norm) {
  const Scratch scale(norm.columns);
  for (Index i = 0; i < norm.columns; ++i)
    scale.data()[i] = norm.weight[i] * norm.by_column.inverse_deviation[i];
  parallel_for(norm.rows, norm.columns,
               [&](Index begin, Index end) { normalise(norm, scale.data(), begin, end); });
}

void run_batch_gradient_sums(const BatchGradientSums& kernel) {
  const Index columns = kernel.history.columns;
  sum_over_rows(kernel.history.rows, 2 * columns, kernel.sums,
                [&](const Run& run) { add_gradient_sums(kernel.history, run); });
  kernel.sums[2 * columns] = static_cast<double>(kernel.history.rows);
  for (Index i = 0; i < columns; ++i) {
    if (kernel.dbias != nullptr) kernel.dbias[i] = static_cast<float>(kernel.sums[i]);
    if (kernel.dweight != nullptr) kernel.dweight[i] = static_cast<float>(kernel.sums[columns + i]);
  }
}

void run_batch_norm_backward(const BatchNormBackward& norm) {
  const Index columns = norm.history.columns;
  const Scratch memory(3 * columns);
  const InputGradient rule{memory.data(), memory.data() + columns, memory.data() + 2 * columns};
  for (Index i = 0; i < columns; ++i) {
    const float inverse = norm.history.by_column.inverse_deviation[i];
    rule.scale[i] = norm.weight[i] * inverse;
    if (norm.sums == nullptr) continue;
    rule.shift[i] = static_cast<float>(norm.sums[i] / norm.sums[2 * columns]);
    rule.slope[i] = static_cast<float>(norm.sums[columns + i] / norm.sums[2 * columns]) * inverse;
  }
  parallel_for(norm.history.rows, columns,
               [&](Index begin, Index end) { write_gradients(norm, rule, begin, end); });
}

}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {

GRADWIRE_DISPATCH(BatchMoments, run_batch_moments)
GRADWIRE_DISPATCH(BatchNorm, run_batch_norm)
GRADWIRE_DISPATCH(BatchGradientSums, run_batch_gradient_sums)
GRADWIRE_DISPATCH(BatchNormBackward, run_batch_norm_backward)

void run(const BatchStatistics& statistics) {
  for (Index column = 0; column < statistics.columns; ++column) take_statistics(statistics, column);
}

}  // namespace gradwire::kernels::cpu
#endif
