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

class GRADWIRE_API AvgPool2d final : public Module {
 public:
  explicit AvgPool2d(Size2d window, const PoolOptions& options = {}) : window_(window), options_(options) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return avg_pool2d(x, window_, options_); }

 private:
  Size2d window_;
  PoolOptions options_;
};

class GRADWIRE_API Dropout final : public Module {
 public:
  explicit Dropout(float probability) : probability_(probability) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return dropout(x, probability_); }

 private:
  float probability_;
};

class GRADWIRE_API ReLU final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return relu(x); }
};

class GRADWIRE_API Sigmoid final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return sigmoid(x); }
};

class GRADWIRE_API Tanh final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return tanh(x); }
};

class GRADWIRE_API Flatten final : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return flatten(x); }
};

/// Layers applied in order, and named "0", "1" and so on. Neighbours that have a fused kernel run as one:
/// Linear and ReLU; Conv2d and ReLU; Conv2d, ReLU and MaxPool2d(2).
class GRADWIRE_API Sequential : public Module {
 public:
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
