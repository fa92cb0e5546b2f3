// The edges of the CUDA kernels' own tiles, spans and paths, which the op suite has no reason to know.

#include <array>
#include <cmath>
#include <limits>

#include <gradwire/binding/fused_ops.hpp>
#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "base/random.hpp"
#include "kernels/cuda/conv.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;
using Function = std::function<Tensor(const Tensors&)>;
/// A result, and then the gradient of each input that is a float.
using Outcome = std::vector<Floats>;

constexpr Device gpu = Device::cuda(0);

/// The result's gradient is whole numbers, so that exact inputs give exact gradients.
Outcome outcome_on(Device device, Precision precision, const Function& function, const Tensors& originals) {
  const DeviceScope scope(device);
  const TrainingMode training;
  set_precision(precision);
  Tensors inputs;
  for (const Tensor& original : originals) {
    inputs.push_back(original.to(device).detach());
    if (original.dtype() == DType::float32) inputs.back().set_requires_grad();
  }
  set_seed(3);
  const Tensor y = function(inputs);
  sum(y * draw(ties(y.shape()), 9)).backward();
  set_precision(Precision::fp32);
  Outcome outcome{y.to_vector()};
  for (const Tensor& input : inputs) {
    if (input.requires_grad()) outcome.push_back(input.grad().to_vector());
  }
  return outcome;
}

/// The largest difference from the CPU's float32, as a share of the largest element of its array.
double error_in(Precision precision, const Function& function, const Tensors& inputs) {
  const Outcome expected = outcome_on(Device::cpu(), Precision::fp32, function, inputs);
  const Outcome actual = outcome_on(gpu, precision, function, inputs);
  double error = 0;
  for (std::size_t array = 0; array < expected.size(); ++array) {
    double largest = std::numeric_limits<float>::min();
    for (const float value : expected[array]) largest = std::max<double>(largest, std::abs(value));
    for (std::size_t i = 0; i < expected[array].size(); ++i) {
      if (std::isnan(actual[array][i])) return INFINITY;
      error = std::max(error, std::abs(actual[array][i] - expected[array][i]) / largest);
    }
  }
  return error;
}

bool lacks_bf16() {
  if (!has_bf16(gpu)) WARN("skipped: this GPU has no bfloat16");
  return !has_bf16(gpu);
}

struct Attention {
  std::int64_t batch;
  std::int64_t length;
  int heads;
  std::int64_t width;
  float dropout = 0;

  Tensor operator()(const Tensors& x) const { return causal_attention(x[0], heads, {.dropout = dropout}); }
  [[nodiscard]] Tensor input() const { return draw(any({batch, length, 3 * heads * width}, -2, 2)); }

  [[nodiscard]] double error(Precision precision) const {
    UNSCOPED_INFO(batch << " samples of " << length << ", " << heads << " heads of " << width);
    return error_in(precision, *this, {input()});
  }
};

TEST_CASE("attention in float32 around whole tiles, with dropout across them", "[sanitize]") {
  for (const Attention& one : {Attention{1, 63, 1, 63},
                               {1, 64, 2, 64},
                               {1, 128, 1, 65},
                               {1, 129, 1, 128},
                               {2, 193, 2, 4, 0.3F},
                               {1, 70, 2, 132, 0.3F}}) {
    CHECK(one.error(Precision::fp32) < 1e-5);
  }
  const DeviceScope scope(gpu);
  const Attention attention{1, 70, 2, 8};
  CHECK(error_in(Precision::fp32, attention, {unaligned(attention.input())}) < 1e-5);
}

TEST_CASE("attention on tensor cores", "[sanitize]") {
  if (lacks_bf16()) return;
  for (const Attention& one : {Attention{3, 1, 2, 8},
                               {2, 17, 3, 24},
                               {1, 63, 1, 56},
                               {1, 64, 2, 64},
                               {1, 65, 1, 16},
                               {1, 193, 1, 64},
                               {2, 130, 2, 32, 0.3F}}) {
    const double error = one.error(Precision::bf16);
    CHECK(error < 0.02);
    CHECK(error > 1e-4);  // so it has rounded
  }
}

TEST_CASE("heads that do not suit tensor cores stay in float32") {
  for (const int width : {12, 72}) CHECK(Attention{1, 20, 2, width}.error(Precision::bf16) < 1e-5);
}

TEST_CASE("a head of GPT-2 at its full length") {
  const Attention head{1, 1024, 1, 64, 0.1F};
  CHECK(head.error(Precision::fp32) < 1e-5);
  CHECK(head.error(Precision::bf16) < 0.02);
}

TEST_CASE("attention passes a NaN on, and not to other heads or samples") {
  const DeviceScope scope(gpu);
  const Attention attention{2, 70, 2, 8};
  Floats values = attention.input().to_vector();
  values[5 * 48 + 16] = NAN;  // in the first head's sixth key
  const Tensor qkv = Tensor::copy_of(values, {2, 70, 48});
  const Outcome outcome = outcome_on(gpu, GENERATE(Precision::fp32, Precision::bf16), attention, {qkv});
  int wrong = 0;
  for (int i = 0; i < 2 * 70 * 16; ++i) {
    const int token = i / 16;
    if (std::isnan(outcome[0][i]) != (token >= 5 && token < 70 && i % 16 < 8)) ++wrong;
  }
  CHECK(wrong == 0);
}

/// Zipf's law: a few rows take thousands of the tokens, and most are rare or unused.
Tensor tokens_like_text(std::int64_t count, std::int64_t vocabulary) {
  std::vector<std::int64_t> tokens(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double rank = std::pow(vocabulary, unit_interval(random_word(4, i)));
    tokens[i] = vocabulary - static_cast<std::int64_t>(rank);
  }
  return Tensor::copy_of(tokens, {count});
}

Tensor look_up(const Tensors& x) { return embedding(x[0], x[1]); }

TEST_CASE("an embedding's gradient around the sizes of spans and sorted runs", "[sanitize]") {
  for (const int count : {1, 8, 9, 15, 16, 17, 32, 33, 64, 65, 512, 513}) {
    for (const auto& [rows, width] : {std::pair{1, 4}, {3, 5}, {40, 8}}) {
      CAPTURE(count, rows);
      CHECK(error_in(Precision::fp32, look_up, {draw(below(rows, {count})), draw(any({rows, width}))}) == 0);
    }
  }
}

TEST_CASE("an embedding of GPT-2's vocabulary") {
  CHECK(error_in(Precision::fp32, look_up, {tokens_like_text(33'000, 50'257), draw(any({50'257, 8}))}) == 0);
}

TEST_CASE("an embedding stays in bounds while an objection to its indices waits", "[sanitize]") {
  const DeviceScope scope(gpu);
  using Limits = std::numeric_limits<std::int64_t>;
  for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{2}, Limits::min(), Limits::max()}) {
    std::vector<std::int64_t> indices(50, bad);
    indices[7] = 1;
    const Tensor table = Tensor::full({2, 4}, 1).set_requires_grad();
    const Tensor total = sum(embedding(Tensor::copy_of(indices, {50}), table));
    total.backward();
    CHECK_THAT(error_of(synchronize), has_text("embedding: index " + std::to_string(bad)));
    CHECK(total.item() == 4);
    CHECK(table.grad().to_vector() == Floats{0, 0, 0, 0, 1, 1, 1, 1});
  }
}

TEST_CASE("ignored labels among rows that take a whole block", "[sanitize]") {
  const auto losses = [](const Tensors& x) {
    return cross_entropy(x[0], x[1], {.reduction = Reduction::none, .ignore_index = -100});
  };
  const Tensor labels = Tensor::copy_of<std::int64_t>({-100, 50'256, -100, 0}, {4});
  CHECK(error_in(Precision::fp32, losses, {draw(any({4, 50'257})), labels}) < 1e-5);
}

TEST_CASE("norms whose columns are shared by several blocks, and whose arrays are off the packs",
          "[sanitize]") {
  const DeviceScope scope(gpu);
  // The residual keeps every element away from the ReLU's kink.
  const auto batch = [](const Tensors& x) { return batch_norm_relu(x[0], {}, x[1], x[2], {}, 8 * x[3] + 4); };
  const auto layer = [](const Tensors& x) { return layer_norm(x[0], x[1], x[2]); };
  for (const Shape& shape : {Shape{20'011, 4}, Shape{4100, 36}, Shape{67, 1028}, Shape{9, 1024}}) {
    CAPTURE(to_string(shape));
    Tensors inputs{draw(any(shape)), draw(any({shape[1]}), 1), draw(any({shape[1]}), 2),
                   draw(ties(shape), 3)};
    CHECK(error_in(Precision::fp32, batch, inputs) < 2e-5);
    inputs[0] = unaligned(inputs[0]);
    CHECK(error_in(Precision::fp32, batch, inputs) < 2e-5);
    inputs.pop_back();
    CHECK(error_in(Precision::fp32, layer, inputs) < 2e-5);
  }
}

kernels::ConvShape square(std::int64_t batch, std::int64_t inputs, std::int64_t outputs,
                          kernels::Slide slide) {
  return {batch, inputs, outputs, slide, slide};
}

/// On whole numbers, so that the CPU's long sums are exact.
double convolution_error(const kernels::ConvShape& shape) {
  const kernels::Slide slide = shape.rows;
  const auto convolve = [&](const Tensors& x) {
    return conv2d(x[0], x[1], x[2], {.stride = slide.stride, .padding = slide.padding});
  };
  return error_in(Precision::fp32, convolve,
                  {draw(ties({shape.batch, shape.inputs, slide.input, slide.input})),
                   draw(ties({shape.outputs, shape.inputs, slide.window, slide.window}), 1),
                   draw(ties({shape.outputs}), 2)});
}

TEST_CASE("convolutions on both sides of the size from which cuDNN takes them", "[sanitize]") {
  for (const std::int64_t side : {22, 23}) {
    for (const std::int64_t window : {3, 5}) {
      const kernels::ConvShape shape = square(2, 64, 5, {side, window, 1, window / 2});
      REQUIRE(kernels::cuda::suits_unfolding(shape, false) == (side == 22));
      CHECK(convolution_error(shape) < 1e-5);
    }
  }
}

TEST_CASE("a batch that is unfolded in unequal portions") {
  const kernels::ConvShape shape = square(3, 1, 2, {190, 31, 1, 1});
  REQUIRE(kernels::cuda::most_unfolded / kernels::cuda::unfolded_size(shape) == 2);
  CHECK(convolution_error(shape) < 1e-5);
}

TEST_CASE("an image that is too large to unfold is left to cuDNN") {
  const kernels::ConvShape shape = square(1, 1, 1, {560, 31, 2, 1});
  REQUIRE_FALSE(kernels::cuda::suits_unfolding(shape, false));
  CHECK(convolution_error(shape) < 1e-5);
}

TEST_CASE("large products in bfloat16 are exact whichever side is padded", "[sanitize][bulk_stores]") {
  if (lacks_bf16()) return;
  const auto twice = [](const Tensors& x) {
    return linear_relu(x[0], x[1], x[2]) + linear(x[0], x[1], x[2]);
  };
  const auto affine = [](const Tensors& x) { return matmul_add(x[0], x[1], x[2]); };
  for (const auto& [m, n, k] :
       {std::array{128, 136, 144}, {129, 128, 136}, {128, 257, 136}, {136, 128, 131}, {133, 130, 135}}) {
    CAPTURE(m, n, k);
    const Tensor x = draw(ties({m, k}));
    const Tensor bias = draw(ties({n}), 2);
    CHECK(error_in(Precision::bf16, twice, {x, draw(ties({n, k}), 1), bias}) == 0);
    CHECK(error_in(Precision::bf16, affine, {x, draw(ties({k, n}), 1), bias}) == 0);
  }
}

}  // namespace
}  // namespace gradwire
