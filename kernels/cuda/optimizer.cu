#include <cfloat>
#include <cmath>

#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {
namespace {

/// As on the CPU, so that a checkpoint brings it no denormals.
__device__ float flushed(float x) { return std::fabs(x) < FLT_MIN ? 0.0F : x; }

struct StepSgd {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    Pack<float, n> weight = load<n>(sgd.weights + i);
    Pack<float, n> step = load<n>(sgd.gradients + i);
    for (int j = 0; j < n; ++j) step[j] = std::fma(weight[j], sgd.weight_decay, step[j] * sgd.gradient_scale);
    if (sgd.velocity != nullptr) {
      Pack<float, n> velocity = load<n>(sgd.velocity + i);
      for (int j = 0; j < n; ++j) {
        velocity[j] = flushed(std::fma(velocity[j], sgd.momentum, step[j]));
        step[j] = sgd.nesterov ? std::fma(velocity[j], sgd.momentum, step[j]) : velocity[j];
      }
      store(sgd.velocity + i, velocity);
    }
    for (int j = 0; j < n; ++j) weight[j] = std::fma(-step[j], sgd.lr, weight[j]);
    store(sgd.weights + i, weight);
  }

  SgdUpdate sgd;
};

struct StepAdamW {
  template <int n>
  __device__ void operator()(Index i, Width<n> /*width*/) const {
    const Pack<float, n> gradients = load<n>(adam.gradients + i);
    Pack<float, n> weight = load<n>(adam.weights + i);
    Pack<float, n> mean = load<n>(adam.mean + i);
    Pack<float, n> square_mean = load<n>(adam.square_mean + i);
    for (int j = 0; j < n; ++j) {
      const float gradient = gradients[j] * adam.gradient_scale;
      mean[j] = flushed(std::fma(gradient - mean[j], adam.mean_rate, mean[j]));
      square_mean[j] = flushed(
          std::fma(std::fma(gradient, gradient, -square_mean[j]), adam.square_mean_rate, square_mean[j]));
      const float direction = mean[j] / (std::sqrt(square_mean[j]) + adam.eps);
      weight[j] = std::fma(-direction, adam.step_size, weight[j] * adam.shrink);
    }
    store(adam.mean + i, mean);
    store(adam.square_mean + i, square_mean);
    store(adam.weights + i, weight);
  }

  AdamWUpdate adam;
};

}  // namespace

void run(const SgdUpdate& update, const Site& site) {
  const float* const state = update.velocity != nullptr ? update.velocity : update.weights;
  for_each(range_of(update.count, update.weights, update.gradients, state), StepSgd{update}, site);
}

void run(const AdamWUpdate& update, const Site& site) {
  for_each(range_of(update.count, update.weights, update.gradients, update.mean, update.square_mean),
           StepAdamW{update}, site);
}

}  // namespace gradwire::kernels::cuda
