// A team reads its row several times, but only the first time from memory.

#include <cmath>

#include "kernels/cuda/column_sums.cuh"
#include "kernels/cuda/rows.cuh"

namespace gradwire::kernels::cuda {
namespace {

struct NormaliseRow {
  template <int size>
  __device__ void operator()(Index row, Team<size> team) const {
    const float* const x = norm.x + row * norm.columns;
    float* const y = norm.y + row * norm.columns;
    const auto mean_of = [&](const auto& term) {
      float sum = 0;
      team.share(range_of(norm.columns, x), [&]<int n>(Index i, Width<n> /*width*/) {
        const Pack<float, n> values = load<n>(x + i);
        for (int j = 0; j < n; ++j) sum += term(values[j]);
      });
      return team.sum(sum) / static_cast<float>(norm.columns);
    };
    const float mean = mean_of([](float value) { return value; });
    const float variance = mean_of([&](float value) { return (value - mean) * (value - mean); });
    const float inverse = 1 / std::sqrt(variance + norm.eps);
    if (team.rank() == 0) {
      norm.by_row.mean[row] = mean;
      norm.by_row.inverse_deviation[row] = inverse;
    }
    team.share(range_of(norm.columns, x, y, norm.weight, norm.bias), [&]<int n>(Index i, Width<n> /*width*/) {
      Pack<float, n> values = load<n>(x + i);
      const Pack<float, n> weights = load<n>(norm.weight + i);
      const Pack<float, n> biases = load<n>(norm.bias + i);
      for (int j = 0; j < n; ++j) values[j] = (values[j] - mean) * inverse * weights[j] + biases[j];
      store_whole(y + i, values);
    });
  }

  LayerNorm norm;
};

struct NormGradientOfRow {
  template <int size>
  __device__ void operator()(Index row, Team<size> team) const {
    const float* const x = norm.x + row * norm.columns;
    const float* const dy = norm.dy + row * norm.columns;
    float* const dx = norm.dx + row * norm.columns;
    const float mean = norm.by_row.mean[row];
    const float inverse = norm.by_row.inverse_deviation[row];
    const Range range = range_of(norm.columns, x, dy, dx, norm.weight);

    float sum = 0;
    float aligned = 0;
    team.share(range, [&]<int n>(Index i, Width<n> /*width*/) {
      const Pack<float, n> values = load<n>(x + i);
      const Pack<float, n> gradients = load<n>(dy + i);
      const Pack<float, n> weights = load<n>(norm.weight + i);
      for (int j = 0; j < n; ++j) {
        sum += gradients[j] * weights[j];
        aligned += gradients[j] * weights[j] * ((values[j] - mean) * inverse);
      }
    });
    const float shift = team.sum(sum) / static_cast<float>(norm.columns);
    const float slope = team.sum(aligned) / static_cast<float>(norm.columns) * inverse;

    team.share(range, [&]<int n>(Index i, Width<n> /*width*/) {
      const Pack<float, n> values = load<n>(x + i);
      const Pack<float, n> gradients = load<n>(dy + i);
      const Pack<float, n> weights = load<n>(norm.weight + i);
      Pack<float, n> totals = norm.accumulate ? load<n>(dx + i) : splat<n>(0.0F);
      for (int j = 0; j < n; ++j)
        totals[j] += (gradients[j] * weights[j] - shift - slope * (values[j] - mean)) * inverse;
      store_whole(dx + i, totals);
    });
  }

  LayerNormBackward norm;
};

struct AddUpLayerGradients : ColumnSums {
  __device__ void take(State& state, Line line, Share share) const {
    for_each_run<8>(norm.rows, share, [&](Index /*first_row*/, const auto& for_each_row) {
      float dbias = 0;
      float dweight = 0;
      for_each_row([&](Index row) {
        const Index i = row * norm.columns + line.inner;
        dbias += norm.dy[i];
        dweight += norm.dy[i] * ((norm.x[i] - norm.by_row.mean[row]) * norm.by_row.inverse_deviation[row]);
      });
      merge(state, {dbias, dweight});
    });
  }

  __device__ void finish(const State& state, Line line) const {
    if (norm.dbias != nullptr) norm.dbias[line.inner] = static_cast<float>(state.first);
    if (norm.dweight != nullptr) norm.dweight[line.inner] = static_cast<float>(state.second);
  }

  LayerNormBackward norm;
};

}  // namespace

void run(const LayerNorm& norm, const Site& site) {
  for_rows(norm.rows, norm.columns, NormaliseRow{norm}, site);
}

void run(const LayerNormBackward& norm, const Site& site) {
  if (norm.dweight != nullptr || norm.dbias != nullptr)
    reduce({1, norm.rows, norm.columns}, AddUpLayerGradients{{}, norm}, site);
  if (norm.dx != nullptr) for_rows(norm.rows, norm.columns, NormGradientOfRow{norm}, site);
}

}  // namespace gradwire::kernels::cuda
