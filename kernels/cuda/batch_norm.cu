#include "kernels/batch_statistics.hpp"
#include "kernels/cuda/column_sums.cuh"

namespace gradwire::kernels::cuda {
namespace {

__device__ void write_sums(const ColumnSums::State& state, Index column, Index rows, Index columns,
                           double* sums) {
  sums[column] = state.first;
  sums[columns + column] = state.second;
  if (column == 0) sums[2 * columns] = static_cast<double>(rows);
}

/// Sums the distances from a run's first row, whose squares do not cancel as those of the values would.
struct AddUpMoments : ColumnSums {
  __device__ void take(State& state, Line line, Share share) const {
    const float* const x = moments.x + line.inner;
    for_each_run<16>(moments.rows, share, [&](Index first_row, const auto& for_each_row) {
      const float origin = x[first_row * moments.columns];
      float count = 0;
      float sum = 0;
      float squares = 0;
      for_each_row([&](Index row) {
        const float distance = x[row * moments.columns] - origin;
        count += 1;
        sum += distance;
        squares += distance * distance;
      });
      const double total = sum + double{count} * origin;
      merge(state, {total, squares + origin * (total + sum)});
    });
  }

  __device__ void finish(const State& state, Line line) const {
    write_sums(state, line.inner, moments.rows, moments.columns, moments.sums);
  }

  BatchMoments moments;
};

struct TakeStatistics {
  __device__ void operator()(Index column) const { take_statistics(statistics, column); }

  BatchStatistics statistics;
};

template <bool masked>
struct AddUpBatchGradients : ColumnSums {
  __device__ void take(State& state, Line line, Share share) const {
    const BatchNormHistory& history = kernel.history;
    const float mean = history.by_column.mean[line.inner];
    const float inverse = history.by_column.inverse_deviation[line.inner];
    for_each_run<8>(history.rows, share, [&](Index /*first_row*/, const auto& for_each_row) {
      float sum = 0;
      float aligned = 0;
      for_each_row([&](Index row) {
        const Index i = row * history.columns + line.inner;
        const float dy = history.dy[i];
        const float dz = masked && history.passes[i] == 0 ? 0.0F : dy;
        sum += dz;
        aligned += dz * (history.x[i] - mean);
      });
      merge(state, {sum, aligned * inverse});
    });
  }

  __device__ void finish(const State& state, Line line) const {
    write_sums(state, line.inner, kernel.history.rows, kernel.history.columns, kernel.sums);
    if (kernel.dbias != nullptr) kernel.dbias[line.inner] = static_cast<float>(state.first);
    if (kernel.dweight != nullptr) kernel.dweight[line.inner] = static_cast<float>(state.second);
  }

  BatchGradientSums kernel;
};

/// The grid covers `band` whole rows at a time. So a thread stays in its n columns, and works out only once
/// the `Rule` that the body has for each.
template <class Body, int n>
struct DownColumns {
  static constexpr int threads = 256;

  __device__ void operator()() const {
    const Index first = (Index{blockIdx.x} * threads + threadIdx.x) * n;
    const auto [row, column] = columns.divide(first);
    if (row >= band) return;
    typename Body::Rule rules[n];
    for (int j = 0; j < n; ++j) rules[j] = body.rule_of(column + j);
    for (Index i = first; i < count; i += band * columns.value()) body.apply(i, rules);
  }

  Index count;
  Divisor columns;
  Index band;
  Body body;
};

template <class Body>
void down_columns(Index rows, Index columns, bool is_aligned, const Body& body, const Site& site) {
  const auto start = [&]<int n>(Width<n> /*width*/) {
    using Kernel = DownColumns<Body, n>;
    const Index enough_threads = Index{4096} * site.gpu.info().multiprocessors;
    const Index band = std::min(divide_up(enough_threads, columns / n), divide_up(rows, 2));
    launch(Kernel{rows * columns, Divisor(columns), band, body},
           static_cast<unsigned>(divide_up(band * columns / n, Kernel::threads)), site.stream);
  };
  return is_aligned && columns % 4 == 0 ? start(Width<4>{}) : start(Width<1>{});
}

struct NormaliseColumns {
  struct Rule {
    float mean;
    float scale;
    float bias;
  };

  __device__ Rule rule_of(Index column) const {
    return {norm.by_column.mean[column], norm.weight[column] * norm.by_column.inverse_deviation[column],
            norm.bias[column]};
  }

  template <int n>
  __device__ void apply(Index i, const Rule (&rules)[n]) const {
    Pack<float, n> values = load<n>(norm.x + i);
    const Pack<float, n> residuals = norm.residual != nullptr ? load<n>(norm.residual + i) : splat<n>(0.0F);
    Pack<std::uint8_t, n> passes;
    for (int j = 0; j < n; ++j) {
      const float y = (values[j] - rules[j].mean) * rules[j].scale + rules[j].bias + residuals[j];
      passes[j] = y <= 0 ? 0 : 1;
      values[j] = norm.relu ? unary::Relu{}(y) : y;
    }
    if (norm.passes != nullptr) store(norm.passes + i, passes);
    store(norm.y + i, values);
  }

  BatchNorm norm;
};

struct NormGradientOfColumns {
  /// dx = (dz - shift - slope * (x - mean)) * scale
  struct Rule {
    float scale;
    float shift;
    float slope;
    float mean;
  };

  __device__ Rule rule_of(Index column) const {
    const Index columns = norm.history.columns;
    const float inverse = norm.history.by_column.inverse_deviation[column];
    const float scale = norm.weight[column] * inverse;
    if (norm.sums == nullptr) return {scale, 0, 0, 0};
    const auto sum = [&](Index i) { return static_cast<float>(norm.sums[i]); };
    return {scale, sum(column) / sum(2 * columns), sum(columns + column) / sum(2 * columns) * inverse,
            norm.history.by_column.mean[column]};
  }

  template <int n>
  __device__ void apply(Index i, const Rule (&rules)[n]) const {
    const BatchNormHistory& history = norm.history;
    const bool needs_x = norm.dx != nullptr && norm.sums != nullptr;
    Pack<float, n> dz = load<n>(history.dy + i);
    const Pack<float, n> x = needs_x ? load<n>(history.x + i) : splat<n>(0.0F);
    if (history.passes != nullptr) {
      const Pack<std::uint8_t, n> passes = load<n>(history.passes + i);
      for (int j = 0; j < n; ++j) dz[j] = passes[j] != 0 ? dz[j] : 0.0F;
    }
    if (norm.dresidual != nullptr) store(norm.dresidual + i, dz);
    if (norm.dx == nullptr) return;
    for (int j = 0; j < n; ++j)
      dz[j] = (dz[j] - rules[j].shift - rules[j].slope * (x[j] - rules[j].mean)) * rules[j].scale;
    store(norm.dx + i, dz);
  }

  BatchNormBackward norm;
};

}  // namespace

void run(const BatchMoments& moments, const Site& site) {
  reduce({1, moments.rows, moments.columns}, AddUpMoments{{}, moments}, site);
}

void run(const BatchStatistics& statistics, const Site& site) {
  for_each_single(statistics.columns, TakeStatistics{statistics}, site);
}

void run(const BatchNorm& norm, const Site& site) {
  down_columns(norm.rows, norm.columns, are_aligned(norm.x, norm.residual, norm.y, norm.passes),
               NormaliseColumns{norm}, site);
}

void run(const BatchGradientSums& kernel, const Site& site) {
  const AroundAxis shape{1, kernel.history.rows, kernel.history.columns};
  return kernel.history.passes != nullptr ? reduce(shape, AddUpBatchGradients<true>{{}, kernel}, site)
                                          : reduce(shape, AddUpBatchGradients<false>{{}, kernel}, site);
}

void run(const BatchNormBackward& norm, const Site& site) {
  const BatchNormHistory& history = norm.history;
  down_columns(history.rows, history.columns,
               are_aligned(history.x, history.dy, history.passes, norm.dx, norm.dresidual),
               NormGradientOfColumns{norm}, site);
}

}  // namespace gradwire::kernels::cuda
