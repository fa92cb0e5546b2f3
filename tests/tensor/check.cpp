#include "tensor/check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "tensor/random.hpp"

namespace gradwire {
namespace {

using reference::Expected;

/// About 32 roundings in float32.
constexpr double float32_tolerance = 4e-6;
/// Two factors that are cut off after 10 bits.
constexpr double tf32_tolerance = 2e-3;
/// Two that are rounded to 8.
constexpr double bf16_tolerance = 8e-3;
double tolerance = float32_tolerance;

std::vector<double> doubles_of(const Tensor& tensor) {
  return cast(tensor.detach().to(Device::cpu()), DType::float64).to_vector<double>();
}

struct Truth {
  Shape shape;
  std::vector<Expected> output;
  /// The gradient that flows into the output.
  Tensor weights;
  std::vector<std::vector<Expected>> gradients;
};

Truth truth_of(const Op& op, const Tensors& inputs) {
  reference::forget_history();
  Arrays arrays;
  for (const Tensor& input : inputs) {
    const std::vector<double> values = doubles_of(input);
    arrays.emplace_back(input.shape(), std::vector<reference::Real>(values.begin(), values.end()));
  }
  const reference::Array output = op.expected(arrays);
  Truth truth{.shape = output.shape, .weights = draw(any(output.shape), inputs.size())};
  for (const reference::Real& y : output.elements) truth.output.push_back({y.value(), y.scale()});
  const reference::Gradients gradients(output.elements, truth.weights.to_vector());
  for (const reference::Array& array : arrays) {
    std::vector<Expected>& gradient = truth.gradients.emplace_back();
    for (const reference::Real& x : array.elements) gradient.push_back(gradients.by(x));
  }
  return truth;
}

/// One way to run an op. In the masks, bit i stands for input i.
struct Variant {
  static constexpr unsigned all = ~0U;

  int threads = 1;
  int backward_passes = 1;
  unsigned trained = all;
  unsigned stored_channels_last = 0;
};

bool has(unsigned mask, std::size_t input) { return (mask >> input & 1U) != 0; }

bool is_picture(const Tensor& x) {
  return x.dtype() == DType::float32 && x.shape().axes() == 4 && x.shape().elements() > 0;
}

std::vector<Variant> variants_for(const Tensors& inputs) {
  std::vector<Variant> variants{{}, {.threads = 3, .backward_passes = 2}, {.backward_passes = 0}};
  // As in a model's first layer, for which there are kernels that skip the gradient of the data.
  if (inputs.size() > 2) variants.push_back({.threads = 3, .trained = ~1U});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.size() > 1) variants.push_back({.trained = 1U << i});
    if (is_picture(inputs[i])) variants.push_back({.stored_channels_last = 1U << i});
  }
  if (std::ranges::any_of(inputs, is_picture)) {
    variants.push_back({.threads = 3, .stored_channels_last = Variant::all});
  }
  return variants;
}

Tensor run(const Op& op, Tensors inputs, const Variant& variant) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (has(variant.stored_channels_last, i) && is_picture(inputs[i])) inputs[i] = channels_last(inputs[i]);
  }
  const Tensor output = op.actual(inputs);
  // Then the gradient that reaches the op is stored that way too.
  return variant.stored_channels_last == Variant::all && is_picture(output) ? channels_last(output) : output;
}

std::string gradient_fault(const Tensor& input, const std::vector<Expected>& expected, int passes) {
  const Tensor gradient = input.grad();
  if (!input.requires_grad()) return gradient.defined() ? "a frozen input has one" : "";
  // No gradient stands for zeros.
  if (!gradient.defined()) return deviation(Tensor::zeros(input.shape()), expected);
  if (gradient.shape() != input.shape()) return "its shape is " + to_string(gradient.shape());
  return deviation(gradient / passes, expected);
}

std::string fault(const Op& op, const Tensors& inputs, const Truth& truth, const Variant& variant) {
  set_threads(variant.threads);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == DType::float32)
      inputs[i].set_requires_grad(has(variant.trained, i)).clear_grad();
  }
  std::optional<NoGrad> no_grad;
  if (variant.backward_passes == 0) no_grad.emplace();
  for (int pass = 0; pass < std::max(variant.backward_passes, 1); ++pass) {
    const Tensor output = run(op, inputs, variant);
    if (output.shape() != truth.shape) return to_string(output.shape()) + " is not " + to_string(truth.shape);
    if (!no_grad && output.requires_grad()) sum(output * truth.weights).backward();
    // Only now, so that a backward pass which overwrites the result is caught.
    if (const std::string found = deviation(output, truth.output); !found.empty()) return "value: " + found;
  }
  for (std::size_t i = 0; i < inputs.size() && !no_grad; ++i) {
    const std::string found = gradient_fault(inputs[i], truth.gradients[i], variant.backward_passes);
    if (!found.empty()) return fmt::format("gradient of x[{}]: {}", i, found);
  }
  return "";
}

}  // namespace

Tensor draw(const Input& input, std::uint64_t seed) {
  std::vector<float> values(input.shape.elements());
  const std::uint64_t key = random_word(seed, values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double unit = static_cast<double>(random_word(key, i) >> 40U) / (1 << 24);
    const double value = input.low + unit * (input.high - input.low);
    values[i] = static_cast<float>(input.whole ? std::floor(value) : value);
  }
  return cast(Tensor::copy_of(values, input.shape), input.dtype);
}

void check(const Op& op, const std::vector<Input>& inputs) {
  Tensors tensors;
  for (const Input& input : inputs) tensors.push_back(draw(input, tensors.size()));
  check_on(op, tensors);
}

void check_on(const Op& op, const Tensors& inputs) {
  std::string call = op.text + " on";
  std::vector<std::vector<double>> before;
  for (const Tensor& input : inputs) {
    call += " " + to_string(input.shape());
    before.push_back(doubles_of(input));
  }
  INFO(call);
  const Truth truth = truth_of(op, inputs);
  std::string found;
  for (const Variant& variant : variants_for(inputs)) {
    CHECK_NOTHROW(found = fault(op, inputs, truth, variant));
    if (found.empty()) continue;
    found +=
        fmt::format(" ({} threads, {} backward passes, trained {:#x}, channels last {:#x})", variant.threads,
                    variant.backward_passes, variant.trained, variant.stored_channels_last);
    break;
  }
  set_threads(0);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (doubles_of(inputs[i]) != before[i]) found += fmt::format(" x[{}] was changed", i);
  }
  INFO(found);
  CHECK(found.empty());
}

std::string deviation(const Tensor& actual, const std::vector<Expected>& expected) {
  const std::vector<double> values = doubles_of(actual);
  if (values.size() != expected.size())
    return fmt::format("{} elements, not {}", values.size(), expected.size());
  // Kernels such as Winograd's spread an element's rounding errors over its neighbours.
  double typical_scale = 0;
  for (const Expected& element : expected)
    typical_scale += element.scale / static_cast<double>(expected.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double allowed = tolerance * (expected[i].scale + typical_scale);
    const bool both_nan = std::isnan(values[i]) && std::isnan(expected[i].value);
    if (both_nan || (std::isfinite(allowed) && std::abs(values[i] - expected[i].value) <= allowed)) continue;
    return fmt::format("element {} is {:.9g}, not {:.9g} +- {:.2g}", i, values[i], expected[i].value,
                       allowed);
  }
  return "";
}

AllowTf32::AllowTf32() {
  set_tf32(true);
  if (on_gpu()) tolerance = tf32_tolerance;
}

AllowTf32::~AllowTf32() {
  set_tf32(false);
  tolerance = float32_tolerance;
}

UseBf16::UseBf16() {
  set_precision(Precision::bf16);
  tolerance = bf16_tolerance;
}

UseBf16::~UseBf16() {
  set_precision(Precision::fp32);
  tolerance = float32_tolerance;
}

Tensor unaligned(const Tensor& x) {
  const Tensor longer = cat({Tensor::zeros({1}, x.dtype()), reshape(x, {-1})});
  return reshape(slice(longer, 0, 1, longer.shape()[0]), x.shape());
}

Tensor channels_last(const Tensor& x) { return max_pool2d(x, 1); }

}  // namespace gradwire
