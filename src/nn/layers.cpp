#include <algorithm>
#include <cmath>

#include <gradwire/binding/fused_ops.hpp>
#include <gradwire/context.hpp>
#include <gradwire/layers.hpp>

#include "base/fail.hpp"

namespace gradwire {
namespace {

/// PyTorch's default for both the weight and the bias: uniform within 1 / sqrt(inputs to one output).
Tensor initial(const Shape& shape, const Shape& weight) {
  const float bound = 1 / std::sqrt(static_cast<float>(weight.with(0, 1).elements()));
  return Tensor::uniform(shape, -bound, bound);
}

Shape positive(std::string_view layer, const Shape& weight) {
  if (std::ranges::min(weight) < 1)
    fail("{}: every size must be at least 1, but the weight would be {}", layer, to_string(weight));
  return weight;
}

template <class Layer>
const Layer* layer_at(std::span<const Module* const> layers, std::size_t index) {
  return index < layers.size() ? dynamic_cast<const Layer*>(layers[index]) : nullptr;
}

bool halves(const MaxPool2d* pool) {
  if (pool == nullptr) return false;
  const PoolOptions& options = pool->options();
  return pool->window() == 2 && options.padding == 0 && (options.stride == 0 || options.stride == 2);
}

/// Applies as many of the first layers as one kernel covers, and returns their number.
std::size_t apply_next(std::span<const Module* const> layers, Tensor& x) {
  if (layer_at<ReLU>(layers, 1) != nullptr) {
    if (const auto* dense = layer_at<Linear>(layers, 0)) {
      x = linear_relu(x, dense->weight(), dense->bias());
      return 2;
    }
    if (const auto* norm = layer_at<BatchNorm>(layers, 0)) {
      x = norm->forward_relu(x);
      return 2;
    }
    if (const auto* conv = layer_at<Conv2d>(layers, 0)) {
      const bool pools = halves(layer_at<MaxPool2d>(layers, 2));
      x = (pools ? conv2d_relu_pool : conv2d_relu)(x, conv->weight(), conv->bias(), conv->options());
      return pools ? 3 : 2;
    }
  }
  x = layers.front()->forward(x);
  return 1;
}

}  // namespace

Linear::Linear(std::int64_t inputs, std::int64_t outputs, Bias bias) {
  const Shape shape = positive("Linear", {outputs, inputs});
  weight_ = add_parameter("weight", initial(shape, shape));
  if (bias == Bias::yes) bias_ = add_parameter("bias", initial({outputs}, shape));
}

Tensor Linear::forward(const Tensor& x) const { return linear(x, weight_, bias_); }

Conv2d::Conv2d(std::int64_t inputs, std::int64_t outputs, Size2d window, const ConvOptions& options,
               Bias bias)
    : options_(options) {
  const Shape shape = positive("Conv2d", {outputs, inputs, window.height, window.width});
  weight_ = add_parameter("weight", initial(shape, shape));
  if (bias == Bias::yes) bias_ = add_parameter("bias", initial({outputs}, shape));
}

Tensor Conv2d::forward(const Tensor& x) const { return conv2d(x, weight_, bias_, options_); }

BatchNorm::BatchNorm(std::int64_t channels, const BatchNormOptions& options) : options_(options) {
  const Shape shape = positive("BatchNorm", {channels});
  weight_ = add_parameter("weight", Tensor::full(shape, 1));
  bias_ = add_parameter("bias", Tensor::zeros(shape));
  running_ = {add_buffer("running_mean", Tensor::zeros(shape)),
              add_buffer("running_var", Tensor::full(shape, 1)),
              add_buffer("num_batches_tracked", Tensor::zeros({}, DType::int64))};
}

Tensor BatchNorm::forward(const Tensor& x) const {
  const TrainingMode mode(is_training() && weight_.requires_grad());
  return batch_norm(x, running_, weight_, bias_, options_);
}

Tensor BatchNorm::forward_relu(const Tensor& x, const Tensor& residual) const {
  const TrainingMode mode(is_training() && weight_.requires_grad());
  return batch_norm_relu(x, running_, weight_, bias_, options_, residual);
}

LayerNorm::LayerNorm(std::int64_t width, float eps) : eps_(eps) {
  const Shape shape = positive("LayerNorm", {width});
  weight_ = add_parameter("weight", Tensor::full(shape, 1));
  bias_ = add_parameter("bias", Tensor::zeros(shape));
}

Embedding::Embedding(std::int64_t rows, std::int64_t width, float deviation)
    : weight_(add_parameter("weight", Tensor::normal(positive("Embedding", {rows, width}), 0, deviation))) {}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (std::span<const Module* const> rest = layers_; !rest.empty();)
    rest = rest.subspan(apply_next(rest, y));
  return y;
}

}  // namespace gradwire
