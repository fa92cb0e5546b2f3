#pragma once

// Modules with the parameter names, layouts and initial distributions of their namesakes in PyTorch.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/module.hpp>
#include <gradwire/ops.hpp>

namespace gradwire {

/// Whether a layer adds a bias.
enum class Bias : bool { no, yes };

/// `linear`, with a weight [outputs, inputs].
class GRADWIRE_API Linear final : public Module {
 public:
  Linear(std::int64_t inputs, std::int64_t outputs, Bias bias = Bias::yes);
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  [[nodiscard]] const Tensor& weight() const { return weight_; }
  [[nodiscard]] const Tensor& bias() const { return bias_; }

 private:
  Tensor weight_;
  Tensor bias_;
};

/// `conv2d`, from `inputs` channels to `outputs`.
class GRADWIRE_API Conv2d final : public Module {
 public:
  Conv2d(std::int64_t inputs, std::int64_t outputs, Size2d window, const ConvOptions& options = {},
         Bias bias = Bias::yes);
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  [[nodiscard]] const Tensor& weight() const { return weight_; }
  [[nodiscard]] const Tensor& bias() const { return bias_; }
  [[nodiscard]] const ConvOptions& options() const { return options_; }

 private:
  Tensor weight_;
  Tensor bias_;
  ConvOptions options_;
};

/// BatchNorm1d and BatchNorm2d in one. Unlike those, it keeps to its running statistics while its weight is
/// frozen, so that a frozen part of a model does not change at all.
class GRADWIRE_API BatchNorm final : public Module {
 public:
  explicit BatchNorm(std::int64_t channels, const BatchNormOptions& options = {});
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  /// relu(forward(x) + residual), or without a residual, in one kernel.
  [[nodiscard]] Tensor forward_relu(const Tensor& x, const Tensor& residual = {}) const;

  [[nodiscard]] const Tensor& weight() const { return weight_; }
  [[nodiscard]] const Tensor& bias() const { return bias_; }
  [[nodiscard]] const RunningStatistics& running() const { return running_; }

 private:
  Tensor weight_;
  Tensor bias_;
  RunningStatistics running_;
  BatchNormOptions options_;
};

/// `layer_norm`, with a weight and a bias.
class GRADWIRE_API LayerNorm final : public Module {
 public:
  explicit LayerNorm(std::int64_t width, float eps = 1e-5F);
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return layer_norm(x, weight_, bias_, eps_); }

  [[nodiscard]] const Tensor& weight() const { return weight_; }
  [[nodiscard]] const Tensor& bias() const { return bias_; }

 private:
  Tensor weight_;
  Tensor bias_;
  float eps_;
};

/// `embedding`. To tie an output layer to it, use `linear(x, embedding.weight())`.
class GRADWIRE_API Embedding final : public Module {
 public:
  /// The weight starts normally distributed.
  Embedding(std::int64_t rows, std::int64_t width, float deviation = 1);
  [[nodiscard]] Tensor forward(const Tensor& indices) const override { return embedding(indices, weight_); }

  [[nodiscard]] const Tensor& weight() const { return weight_; }

 private:
  Tensor weight_;
};

/// `max_pool2d`.
class GRADWIRE_API MaxPool2d final : public Module {
 public:
  explicit MaxPool2d(Size2d window, const PoolOptions& options = {}) : window_(window), options_(options) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return max_pool2d(x, window_, options_); }

  [[nodiscard]] Size2d window() const { return window_; }
  [[nodiscard]] const PoolOptions& options() const { return options_; }

 private:
  Size2d window_;
  PoolOptions options_;
};

/// `avg_pool2d`.
class GRADWIRE_API AvgPool2d final : public Module {
 public:
  explicit AvgPool2d(Size2d window, const PoolOptions& options = {}) : window_(window), options_(options) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return avg_pool2d(x, window_, options_); }

 private:
  Size2d window_;
  PoolOptions options_;
};

/// `dropout`.
class GRADWIRE_API Dropout final : public Module {
 public:
  explicit Dropout(float probability) : probability_(probability) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return dropout(x, probability_); }

 private:
  float probability_;
};

/// `relu`.
class GRADWIRE_API ReLU final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return relu(x); }
};

/// `gelu`.
class GRADWIRE_API GELU final : public Module {
 public:
  explicit GELU(GeluForm form = GeluForm::exact) : form_(form) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return gelu(x, form_); }

 private:
  GeluForm form_;
};

/// `sigmoid`.
class GRADWIRE_API Sigmoid final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return sigmoid(x); }
};

/// `tanh`.
class GRADWIRE_API Tanh final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return tanh(x); }
};

/// `flatten`, which keeps the batch axis.
class GRADWIRE_API Flatten final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return flatten(x); }
};

/// Layers applied in order, and named "0", "1" and so on. Neighbours that have a fused kernel run as one:
/// Linear, Conv2d or BatchNorm, and ReLU; Conv2d, ReLU and MaxPool2d(2).
class GRADWIRE_API Sequential : public Module {
 public:
  /// Makes the next layer from these arguments, and returns it.
  template <std::derived_from<Module> M, class... Args>
  M& append(Args&&... args) {
    M& layer = add<M>(std::to_string(layers_.size()), std::forward<Args>(args)...);
    layers_.push_back(&layer);
    return layer;
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const override;

 private:
  std::vector<const Module*> layers_;
};

}  // namespace gradwire
