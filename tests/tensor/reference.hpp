#pragma once

// The ops of <gradwire/ops.hpp> as plain float64 loops. They have the same names and arguments, so that one
// expression serves both. At a kink, the gradient is the one that PyTorch chooses.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <gradwire/ops.hpp>

#include "tensor/real.hpp"

namespace reference {

using gradwire::ConvOptions;
using gradwire::GeluForm;
using gradwire::KeepAxis;
using gradwire::LossOptions;
using gradwire::PoolOptions;
using gradwire::Shape;
using gradwire::Size2d;

/// Elements in row-major order.
struct Array {
  Array(double number) : elements{Real(number)} {}
  Array(const Shape& shape, std::vector<Real> elements) : shape(shape), elements(std::move(elements)) {}

  Shape shape;
  std::vector<Real> elements;
};

Array operator+(const Array& a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator*(const Array& a, const Array& b);
Array operator/(const Array& a, const Array& b);
Array maximum(const Array& a, const Array& b);
Array minimum(const Array& a, const Array& b);
Array operator<(const Array& a, const Array& b);
Array operator<=(const Array& a, const Array& b);
Array operator>(const Array& a, const Array& b);
Array operator>=(const Array& a, const Array& b);
Array equal(const Array& a, const Array& b);
Array where(const Array& condition, const Array& a, const Array& b);

Array operator-(const Array& x);
Array abs(const Array& x);
Array exp(const Array& x);
Array log(const Array& x);
Array sqrt(const Array& x);
Array square(const Array& x);
Array pow(const Array& x, double exponent);
Array clamp(const Array& x, double low, double high);
Array relu(const Array& x);
Array leaky_relu(const Array& x, double slope = 0.01);
Array sigmoid(const Array& x);
Array tanh(const Array& x);
Array gelu(const Array& x, GeluForm form = GeluForm::exact);

Array sum(const Array& x);
Array sum(const Array& x, int axis, KeepAxis keep = KeepAxis::no);
Array mean(const Array& x);
Array mean(const Array& x, int axis, KeepAxis keep = KeepAxis::no);
Array argmax(const Array& x, int axis = -1, KeepAxis keep = KeepAxis::no);
Array softmax(const Array& x, int axis = -1);
Array log_softmax(const Array& x, int axis = -1);

Array reshape(const Array& x, const Shape& shape);
Array flatten(const Array& x, int first_axis = 1);
Array transpose(const Array& x, int axis_a = -2, int axis_b = -1);
Array slice(const Array& x, int axis, std::int64_t begin, std::int64_t end);
Array cat(const std::vector<Array>& parts, int axis = 0);
Array gather(const Array& x, int axis, const Array& index);
Array embedding(const Array& indices, const Array& weight);

Array matmul(const Array& a, const Array& b);
Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias = {});
Array pairwise_dots(const Array& x);
Array conv2d(const Array& x, const Array& weight, const std::optional<Array>& bias = {},
             const ConvOptions& options = {});
Array max_pool2d(const Array& x, Size2d window, const PoolOptions& options = {});
Array avg_pool2d(const Array& x, Size2d window, const PoolOptions& options = {});

Array layer_norm(const Array& x, const Array& weight = 1, const Array& bias = 0, double eps = 1e-5);

/// `batch_norm` by the batch's own statistics, and by given ones.
Array normalise_batch(const Array& x, const Array& weight = 1, const Array& bias = 0, double eps = 1e-5);
Array normalise_by(const Array& mean, const Array& variance, const Array& x, const Array& weight,
                   const Array& bias);

/// `factors` multiply the weights [batch, heads, length, length], as dropout does.
Array causal_attention(const Array& qkv, int heads, const Array& factors = 1);

Array cross_entropy(const Array& logits, const Array& target, const LossOptions& options = {});
Array binary_cross_entropy_with_logits(const Array& logits, const Array& target,
                                       const LossOptions& options = {});
Array mse_loss(const Array& prediction, const Array& target, const LossOptions& options = {});
Array accuracy(const Array& logits, const Array& target, const LossOptions& options = {});

inline Array recompute(const std::function<Array()>& function) { return function(); }

}  // namespace reference
