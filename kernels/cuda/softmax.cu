#include <cfloat>
#include <cmath>

#include "kernels/cuda/rows.cuh"

namespace gradwire::kernels::cuda {
namespace {

/// softmax(x) = exp(x - largest) / sum. The two stay apart, since their sum would round away small losses.
struct Normaliser {
  float largest;
  float sum;
};

/// Reads the row once, and scales the sum down whenever a larger element turns up.
template <int size>
__device__ Normaliser normaliser(const float* x, Index count, Team<size> team) {
  // Not minus infinity, which a row may hold, and which less itself is NaN.
  const Normaliser empty{-FLT_MAX, 0};
  Normaliser own = empty;
  team.share(range_of(count, x), [&]<int n>(Index i, Width<n> /*width*/) {
    const Pack<float, n> values = load<n>(x + i);
    float largest = own.largest;
    for (int j = 0; j < n; ++j) largest = std::fmax(largest, values[j]);
    own = {largest, own.sum * std::exp(own.largest - largest)};
    for (int j = 0; j < n; ++j) own.sum += std::exp(values[j] - largest);
  });
  return team.merge(own, empty, [](Normaliser part) {
    const float largest = largest_across<warp>(part.largest);
    return Normaliser{largest, sum_across<warp>(part.sum * std::exp(part.largest - largest))};
  });
}

/// y[i] = function(i, x[i]).
template <int size, class Function>
__device__ void transform(const float* x, float* y, Index count, Team<size> team, const Function& function) {
  team.share(range_of(count, x, y), [&]<int n>(Index i, Width<n> /*width*/) {
    Pack<float, n> values = load<n>(x + i);
    for (int j = 0; j < n; ++j) values[j] = function(i + j, values[j]);
    store_whole(y + i, values);
  });
}

struct SoftmaxOfRow {
  template <int size>
  __device__ void operator()(Index row, Team<size> team) const {
    const float* const x = softmax.x + row * softmax.columns;
    const Normaliser all = normaliser(x, softmax.columns, team);
    const float log_sum = std::log(all.sum);
    const float scale = 1 / all.sum;
    transform(
        x, softmax.y + row * softmax.columns, softmax.columns, team, [&](Index /*column*/, float value) {
          return softmax.logarithm ? (value - all.largest) - log_sum : std::exp(value - all.largest) * scale;
        });
  }

  Softmax softmax;
};

/// A label out of range gives NaN, here and in the gradient.
struct LossOfRow {
  template <int size>
  __device__ void operator()(Index row, Team<size> team) const {
    const float* const logits = loss.logits + row * loss.classes;
    const Index label = loss.labels[row];
    if (label == loss.ignored) {
      if (team.rank() == 0) loss.losses[row] = 0;
      return;
    }
    const Normaliser all = normaliser(logits, loss.classes, team);
    if (team.rank() != 0) return;
    loss.losses[row] =
        label >= 0 && label < loss.classes ? std::log(all.sum) - (logits[label] - all.largest) : NAN;
  }

  CrossEntropy loss;
};

struct LossGradientOfRow {
  template <int size>
  __device__ void operator()(Index row, Team<size> team) const {
    const float* const logits = loss.logits + row * loss.classes;
    float* const dlogits = loss.dlogits + row * loss.classes;
    const Index label = loss.labels[row];
    if (label == loss.ignored) {
      team.share(range_of(loss.classes, dlogits),
                 [&]<int n>(Index i, Width<n> /*width*/) { store_whole(dlogits + i, splat<n>(0.0F)); });
      return;
    }
    const float dloss = label >= 0 && label < loss.classes ? loss.dlosses[row] : NAN;
    const Normaliser all = normaliser(logits, loss.classes, team);
    const float scale = dloss / all.sum;
    transform(logits, dlogits, loss.classes, team, [&](Index column, float logit) {
      return std::exp(logit - all.largest) * scale - (column == label ? dloss : 0.0F);
    });
  }

  CrossEntropyBackward loss;
};

}  // namespace

void run(const Softmax& softmax, const Site& site) {
  for_rows(softmax.rows, softmax.columns, SoftmaxOfRow{softmax}, site);
}

void run(const CrossEntropy& loss, const Site& site) {
  for_rows(loss.rows, loss.classes, LossOfRow{loss}, site);
}

void run(const CrossEntropyBackward& loss, const Site& site) {
  for_rows(loss.rows, loss.classes, LossGradientOfRow{loss}, site);
}

}  // namespace gradwire::kernels::cuda
