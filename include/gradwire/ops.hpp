#pragma once

// Operations on tensors. Each computes what PyTorch's function of that name does, returns a new handle and
// leaves its arguments unchanged. Arguments are float32 unless a comment says otherwise.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/tensor.hpp>

namespace gradwire {

/// A tensor, or a number that stands for a scalar tensor.
class GRADWIRE_API Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(double number) : number_(number) {}

 private:
  friend struct OperandAccess;
  Tensor tensor_;
  std::optional<double> number_;
};

/// Element-wise arithmetic. Shapes broadcast as in NumPy.
GRADWIRE_API Tensor operator+(const Operand& a, const Operand& b);
GRADWIRE_API Tensor operator-(const Operand& a, const Operand& b);
GRADWIRE_API Tensor operator*(const Operand& a, const Operand& b);
GRADWIRE_API Tensor operator/(const Operand& a, const Operand& b);
GRADWIRE_API Tensor maximum(const Operand& a, const Operand& b);
GRADWIRE_API Tensor minimum(const Operand& a, const Operand& b);

/// Element-wise comparisons: 1 where true and 0 where false, in float32, with no gradient. Integer tensors
/// are accepted, and compared exactly up to 2^53.
GRADWIRE_API Tensor operator<(const Operand& a, const Operand& b);
GRADWIRE_API Tensor operator<=(const Operand& a, const Operand& b);
GRADWIRE_API Tensor operator>(const Operand& a, const Operand& b);
GRADWIRE_API Tensor operator>=(const Operand& a, const Operand& b);
GRADWIRE_API Tensor equal(const Operand& a, const Operand& b);

/// `a` where `condition`, of any dtype, is not zero, and `b` elsewhere. All three broadcast.
GRADWIRE_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

/// Element-wise functions.
GRADWIRE_API Tensor operator-(const Tensor& x);
GRADWIRE_API Tensor abs(const Tensor& x);
GRADWIRE_API Tensor exp(const Tensor& x);
GRADWIRE_API Tensor log(const Tensor& x);
GRADWIRE_API Tensor sqrt(const Tensor& x);
GRADWIRE_API Tensor square(const Tensor& x);
GRADWIRE_API Tensor pow(const Tensor& x, float exponent);
GRADWIRE_API Tensor clamp(const Tensor& x, float low, float high);
GRADWIRE_API Tensor relu(const Tensor& x);
GRADWIRE_API Tensor leaky_relu(const Tensor& x, float slope = 0.01F);
GRADWIRE_API Tensor sigmoid(const Tensor& x);
GRADWIRE_API Tensor tanh(const Tensor& x);

/// `tanh` is the approximation that GPT-2 uses.
enum class GeluForm : std::uint8_t { exact, tanh };

/// x times the standard normal distribution function of x.
GRADWIRE_API Tensor gelu(const Tensor& x, GeluForm form = GeluForm::exact);

/// Converts between any two dtypes. Fractions are cut off; a value that does not fit an integer dtype throws.
/// So does float64 from a tensor that needs a gradient, which would be lost.
GRADWIRE_API Tensor cast(const Tensor& x, DType dtype);

/// Whether a reduction leaves its axis in place, with extent 1.
enum class KeepAxis : bool { no, yes };

/// Reductions over all elements, or along one axis.
GRADWIRE_API Tensor sum(const Tensor& x);
GRADWIRE_API Tensor sum(const Tensor& x, int axis, KeepAxis keep = KeepAxis::no);
GRADWIRE_API Tensor mean(const Tensor& x);
GRADWIRE_API Tensor mean(const Tensor& x, int axis, KeepAxis keep = KeepAxis::no);

/// The int64 position of the first largest element along an axis.
GRADWIRE_API Tensor argmax(const Tensor& x, int axis = -1, KeepAxis keep = KeepAxis::no);

/// Along an axis, and without overflow.
GRADWIRE_API Tensor softmax(const Tensor& x, int axis = -1);
GRADWIRE_API Tensor log_softmax(const Tensor& x, int axis = -1);

// The ops from here to `gather` move elements, and take any dtype.

/// The same elements in another shape, in which one extent may be -1. May share memory with `x`.
GRADWIRE_API Tensor reshape(const Tensor& x, const Shape& shape);

/// Merges `first_axis` and all later axes. The default keeps the batch axis, as torch.nn.Flatten's does.
GRADWIRE_API Tensor flatten(const Tensor& x, int first_axis = 1);

/// Swaps two axes.
GRADWIRE_API Tensor transpose(const Tensor& x, int axis_a = -2, int axis_b = -1);

/// Positions `begin` to `end`, exclusive, along an axis. Along axis 0 it shares memory with `x`.
GRADWIRE_API Tensor slice(const Tensor& x, int axis, std::int64_t begin, std::int64_t end);

/// Joins tensors along an axis.
GRADWIRE_API Tensor cat(const std::vector<Tensor>& parts, int axis = 0);

/// For axis 1, result[i][j] = x[i][index[i][j]]. `index` is integer, and has x's extents on the other axes.
GRADWIRE_API Tensor gather(const Tensor& x, int axis, const Tensor& index);

/// The rows of weight [rows, width] at integer `indices` of any shape, as [..., width].
GRADWIRE_API Tensor embedding(const Tensor& indices, const Tensor& weight);

/// The product of [m, k] and [k, n] matrices.
GRADWIRE_API Tensor matmul(const Tensor& a, const Tensor& b);

/// x [..., in] times the transpose of weight [out, in], plus bias [out] if there is one.
GRADWIRE_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// The dot product of each pair of a sample's vectors, from x [samples, n, width] to [samples, n (n - 1) /
/// 2]. The pairs are in the order of torch.tril_indices(n, n, -1): (1, 0), (2, 0), (2, 1) and so on.
GRADWIRE_API Tensor pairwise_dots(const Tensor& x);

/// A size along height and width. One number stands for both.
struct Size2d {
  constexpr Size2d(int both) : height(both), width(both) {}
  constexpr Size2d(int height, int width) : height(height), width(width) {}
  bool operator==(const Size2d&) const = default;

  int height;
  int width;
};

/// How `conv2d` moves its window.
struct ConvOptions {
  Size2d stride = 1;
  /// Zeros added on each side.
  Size2d padding = 0;
};

/// Convolves x [batch, in, height, width] with weight [out, in, height, width], and adds bias [out].
GRADWIRE_API Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                           const ConvOptions& options = {});

/// How pooling moves its window.
struct PoolOptions {
  /// Zero means the window's size.
  Size2d stride = 0;
  /// At most half the window. It counts as zeros in an average, and not at all in a maximum.
  Size2d padding = 0;
};

/// Pools x [batch, channels, height, width].
GRADWIRE_API Tensor max_pool2d(const Tensor& x, Size2d window, const PoolOptions& options = {});
GRADWIRE_API Tensor avg_pool2d(const Tensor& x, Size2d window, const PoolOptions& options = {});

/// Normalises along the last axis, and then applies a weight and a bias of that extent, if there are any.
GRADWIRE_API Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                               float eps = 1e-5F);

/// What batch norm has seen of each channel. Of all ops' arguments, only these change.
struct RunningStatistics {
  Tensor mean;
  Tensor variance;
  /// An int64 scalar that counts the batches, or no tensor.
  Tensor batches;
};

/// The constants of `batch_norm`.
struct BatchNormOptions {
  /// A batch's share in the running statistics.
  float momentum = 0.1F;
  float eps = 1e-5F;
};

/// Normalises each channel of x [batch, channels] or [batch, channels, height, width]. While `is_training()`
/// it uses the batch's statistics and moves the running ones; otherwise it uses the running ones. Without any
/// it always uses the batch's. A batch with a single value in each channel gets the running ones.
GRADWIRE_API Tensor batch_norm(const Tensor& x, const RunningStatistics& running, const Tensor& weight = {},
                               const Tensor& bias = {}, const BatchNormOptions& options = {});

/// For `causal_attention`.
struct AttentionOptions {
  /// While `is_training()`, the probability with which an attention weight is dropped.
  float dropout = 0;
};

/// Scaled dot-product attention in which a position sees itself and those before it, in memory that is linear
/// in the length. `qkv` [batch, length, 3 * width] holds each position's query, key and value, of which each
/// is `heads` equal parts. The result is [batch, length, width].
GRADWIRE_API Tensor causal_attention(const Tensor& qkv, int heads, const AttentionOptions& options = {});

/// While `is_training()`, zeroes each element with this probability and scales up the rest. Else returns x.
GRADWIRE_API Tensor dropout(const Tensor& x, float probability);

/// How a loss combines its terms. `none` returns them all.
enum class Reduction : std::uint8_t { mean, sum, none };

/// For the losses below, and `accuracy`.
struct LossOptions {
  Reduction reduction = Reduction::mean;
  /// For `cross_entropy` and `accuracy` with integer labels: samples with this label count as absent, and
  /// their terms are zero. The mean of no samples is NaN.
  std::optional<std::int64_t> ignore_index;
};

/// Softmax and cross-entropy of logits [samples, classes]. `target` is integer labels [samples], or float32
/// probabilities [samples, classes]. There is one term a sample.
GRADWIRE_API Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                                  const LossOptions& options = {});

/// Sigmoid and binary cross-entropy. `target` has the shape of `logits`, any dtype, and values from 0 to 1.
GRADWIRE_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                     const LossOptions& options = {});

/// Squared error. The shapes must be equal: broadcasting [n, 1] against [n] is a classic silent mistake.
GRADWIRE_API Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});

/// The share of samples whose largest logit is at their label. Takes what `cross_entropy` takes.
GRADWIRE_API Tensor accuracy(const Tensor& logits, const Tensor& target, const LossOptions& options = {});

/// Returns what `function` does, but frees what its ops saved for the backward pass, and calls it again
/// there, with the same random numbers. So it must capture by value, or things that outlive that pass, and do
/// the same each time. No gradient flows through other tensors that it lets out.
GRADWIRE_API Tensor recompute(std::function<Tensor()> function);

/// Computes a custom op's result from its inputs.
using CustomForward = std::function<Tensor(std::span<const Tensor> inputs)>;

/// Returns one gradient for each input, in the input's shape. An undefined tensor stands for zeros.
using CustomBackward = std::function<std::vector<Tensor>(std::span<const Tensor> inputs, const Tensor& output,
                                                         const Tensor& output_grad)>;

/// Applies an op of your own. Both functions get row-major tensors, which they must not change, and run
/// with recording off and the first input's device as the current one. `name` appears in error messages.
GRADWIRE_API Tensor custom_op(std::string_view name, const std::vector<Tensor>& inputs,
                              const CustomForward& forward, CustomBackward backward);

}  // namespace gradwire
