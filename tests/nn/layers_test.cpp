#include <gradwire/layers.hpp>

#include <limits>

#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"
#include "tensor/transfer.hpp"

namespace gradwire {
namespace {

/// Holds a module and its twin, composed of single ops, to the same reference. In the twin, x[0] is the input
/// and the rest are the parameters.
void check_module(const Module& module, const Shape& input, const Op& twin) {
  Tensors tensors{draw(any(input))};
  for (const auto& [name, parameter] : module.parameters()) {
    overwrite(parameter, draw(any(parameter.shape()), tensors.size()));
    tensors.push_back(parameter);
  }
  check_on({"the module for " + twin.text, [&](const Tensors& x) { return module(x[0]); }, twin.expected},
           tensors);
  check_on(twin, tensors);
}

struct ConvBlock : Sequential {
  ConvBlock(std::int64_t inputs, std::int64_t outputs, const ConvOptions& options, Bias bias = Bias::yes) {
    append<Conv2d>(inputs, outputs, 3, options, bias);
    append<ReLU>();
  }
};

TEST_CASE("Linear and ReLU as one") {
  const TrainingMode training(GENERATE(false, true));
  for (const std::int64_t samples : {0, 1, 7, 64}) {
    for (const auto& [inputs, outputs] : {std::pair{1, 1}, {19, 33}, {64, 64}, {1031, 17}}) {
      Sequential model;
      model.append<Linear>(inputs, outputs);
      model.append<ReLU>();
      model.append<Linear>(outputs, 5, Bias::no);
      model.append<ReLU>();
      check_module(model, {samples, inputs}, OP(relu(linear(relu(linear(x[0], x[1], x[2])), x[3]))));
    }
  }
}

TEST_CASE("Conv2d, ReLU and MaxPool2d as one") {
  const auto [inputs, outputs] = GENERATE(std::pair{1, 32}, std::pair{3, 8}, std::pair{4, 5}, std::pair{5, 7},
                                          std::pair{8, 24}, std::pair{32, 16}, std::pair{16, 64});
  const std::vector<std::pair<Shape, ConvOptions>> cases{
      {{3, inputs, 6, 6}, {.padding = 1}}, {{2, inputs, 5, 7}, {.padding = 1}}, {{1, inputs, 4, 9}, {}},
      {{1, inputs, 2, 3}, {.padding = 2}}, {{2, inputs, 9, 8}, {.stride = 2}},  {{0, inputs, 4, 4}, {}}};
  for (const auto& input_and_options : cases) {
    const Shape input = input_and_options.first;
    const ConvOptions options = input_and_options.second;
    ConvBlock block(inputs, outputs, options);
    check_module(block, input, OP(relu(conv2d(x[0], x[1], x[2], options))));
    block.append<MaxPool2d>(2);
    check_module(block, input, OP(max_pool2d(relu(conv2d(x[0], x[1], x[2], options)), 2)));
  }
  ConvBlock unbiased(inputs, outputs, {}, Bias::no);
  unbiased.append<MaxPool2d>(2);
  check_module(unbiased, {2, inputs, 6, 7}, OP(max_pool2d(relu(conv2d(x[0], x[1])), 2)));
}

TEST_CASE("the convolutions of the cnn model, at their real size") {
  for (const auto& [input, outputs] : {std::pair{Shape{5, 1, 28, 28}, 32}, {Shape{2, 32, 14, 14}, 64}}) {
    ConvBlock block(input[1], outputs, {.padding = 1});
    block.append<MaxPool2d>(2);
    check_module(block, input, OP(max_pool2d(relu(conv2d(x[0], x[1], x[2], {.padding = 1})), 2)));
  }
}

TEST_CASE("fused layers on unaligned and aligned inputs", "[sanitize]") {
  const TrainingMode training;
  for (const auto& [inputs, outputs] : {std::pair{1, 8}, {3, 5}, {8, 12}, {65, 64}}) {
    ConvBlock block(inputs, outputs, {.padding = 1});
    block.append<MaxPool2d>(2);
    block.append<Flatten>();
    block.append<Linear>(outputs * 2, 4);
    block.append<ReLU>();
    const Op twin =
        OP(relu(linear(flatten(max_pool2d(relu(conv2d(x[0], x[1], x[2], {.padding = 1})), 2)), x[3], x[4])));
    check_module(block, {2, inputs, 3, 4}, twin);
    // One pixel is stored the same way in both layouts, so the kernels see the view itself.
    ConvBlock single(inputs, outputs, {.padding = 2});
    single.append<MaxPool2d>(2);
    check_on({"one unaligned pixel", [&](const Tensors& x) { return single(x[0]); },
              OP(max_pool2d(relu(conv2d(x[0], x[1], x[2], {.padding = 2})), 2)).expected},
             {unaligned(draw(any({3, inputs, 1, 1}))), single.parameters()[0].tensor,
              single.parameters()[1].tensor});
  }
}

TEST_CASE("other pools are not mistaken for the fused one") {
  for (const auto& pool : std::vector<std::pair<Size2d, PoolOptions>>{
           {3, {}}, {{2, 1}, {}}, {2, {.stride = 1}}, {2, {.stride = 2}}, {2, {.padding = 1}}}) {
    ConvBlock block(1, 16, {});
    block.append<MaxPool2d>(pool.first, pool.second);
    check_module(block, {2, 1, 8, 8},
                 OP(max_pool2d(relu(conv2d(x[0], x[1], x[2])), pool.first, pool.second)));
  }
}

Tensor with_nan(const Shape& shape, std::size_t position) {
  std::vector<float> values = draw(any(shape)).to_vector();
  values[position] = std::numeric_limits<float>::quiet_NaN();
  return Tensor::copy_of(values, shape);
}

TEST_CASE("fused layers do not hide NaN") {
  const TrainingMode mode(GENERATE(false, true));
  const auto yields_nan = [](const Module& module, const Shape& shape, std::size_t position) {
    return std::isnan(sum(module(with_nan(shape, position))).item());
  };
  Sequential dense;
  dense.append<Linear>(5, 20);
  dense.append<ReLU>();
  CHECK(yields_nan(dense, {3, 5}, 7));
  for (const std::int64_t channels : {1, 5, 16}) {
    CAPTURE(channels);
    ConvBlock block(channels, 16, {});
    CHECK(yields_nan(block, {1, channels, 4, 4}, 0));
    block.append<MaxPool2d>(2);
    // Each corner reaches a different element of the one pooling window.
    for (const std::size_t corner : {0, 3, 12, 15}) CHECK(yields_nan(block, {1, channels, 4, 4}, corner));
  }
}

TEST_CASE("LayerNorm and GELU") {
  Sequential model;
  model.append<LayerNorm>(20, 0.25F);
  model.append<GELU>(GeluForm::tanh);
  check_module(model, {3, 20}, OP(gelu(layer_norm(x[0], x[1], x[2], 0.25F), GeluForm::tanh)));
}

TEST_CASE("BatchNorm learns in training, unless it is frozen") {
  Sequential model;
  const RunningStatistics running = model.append<BatchNorm>(5, BatchNormOptions{.momentum = 1}).running();
  model.append<ReLU>();
  std::vector<std::string> names;
  for (const NamedTensor& buffer : model.buffers()) names.push_back(buffer.name);
  CHECK(names == std::vector<std::string>{"0.running_mean", "0.running_var", "0.num_batches_tracked"});

  const Tensor x = draw(any({3, 5, 2, 4}));
  const TrainingMode training;
  CHECK(model(x).to_vector() == relu(batch_norm(x, {})).to_vector());
  CHECK(running.batches.item() == 1);

  model.freeze();
  const std::vector<float> frozen = model(x + 1).to_vector();
  CHECK(running.batches.item() == 1);
  const TrainingMode evaluating(false);
  CHECK(frozen == relu(batch_norm(x + 1, running)).to_vector());
}

TEST_CASE("a chain of every layer") {
  ConvBlock model(1, 16, {.padding = 1});
  model.append<MaxPool2d>(2);
  model.append<ConvBlock>(16, 16, ConvOptions{.padding = 1}).append<MaxPool2d>(2);
  model.append<AvgPool2d>(Size2d{2, 1});
  model.append<Flatten>();
  model.append<Dropout>(0.5F);
  model.append<Linear>(48, 9);
  const auto block = [](const auto& x, const auto& weight, const auto& bias) {
    return max_pool2d(relu(conv2d(x, weight, bias, {.padding = 1})), 2);
  };
  check_module(
      model, {3, 1, 10, 12},
      OP(linear(flatten(avg_pool2d(block(block(x[0], x[1], x[2]), x[3], x[4]), {2, 1})), x[5], x[6])));

  Sequential squashing;
  check_module(squashing, {3, 4}, OP(x[0]));
  squashing.append<Tanh>();
  squashing.append<ReLU>();
  squashing.append<Sigmoid>();
  check_module(squashing, {3, 4}, OP(sigmoid(relu(tanh(x[0])))));
}

TEST_CASE("initial weights are uniform within one over the root of the fan-in, as in PyTorch") {
  set_seed(3);
  const Linear dense(100, 400);
  const Conv2d convolution(4, 400, 5);
  for (const Tensor& values : {dense.weight(), dense.bias(), convolution.weight(), convolution.bias()}) {
    CHECK(sum(abs(values) > 0.1).item() == 0);
    CHECK(mean(abs(values)).item() == Approx(0.05).margin(0.006));
    CHECK(mean(values).item() == Approx(0).margin(0.012));
  }
}

}  // namespace
}  // namespace gradwire
