// Tensors, ops, layers and modules, in one process.

#include <array>
#include <cstdint>
#include <memory>

#include <gradwire/context.hpp>
#include <gradwire/error.hpp>
#include <gradwire/layers.hpp>
#include <gradwire/module.hpp>
#include <gradwire/ops.hpp>
#include <gradwire/shape.hpp>
#include <gradwire/tensor.hpp>

#include "check.hpp"

namespace gw = gradwire;
using gw::Tensor;

namespace {

static_assert(gw::ElementRange<Floats> && gw::Shape::max_axes >= 8);

bool holds(const Tensor& x, const Floats& values) { return near(x.to_vector(), values); }
Tensor matrix() { return Tensor::copy_of({1.F, 2.F, 3.F, 4.F}, {2, 2}); }
Tensor picture() { return gw::reshape(matrix(), {1, 1, 2, 2}); }
Tensor labels() { return Tensor::copy_of<std::int64_t>({1, 0}, {2}); }

void storage() {
  const std::array<std::int64_t, 2> extents{2, 3};
  const gw::Shape shape(extents);
  CHECK(shape.axes() == 2 && shape[-1] == 3 && shape.elements() == 6 && shape.end() - shape.begin() == 2);
  CHECK(shape.with(0, 4) == gw::Shape{4, 3} && gw::to_string(shape) == "[2, 3]");

  const Tensor empty = Tensor::empty(shape, gw::DType::int32, gw::Device::cpu());
  CHECK(empty.defined() && !Tensor().defined() && empty.shape() == shape && empty.bytes().size() == 24);
  CHECK(empty.dtype() == gw::DType::int32 && empty.device().is_cpu());
  CHECK(holds(Tensor::zeros({2}), {0, 0}) && Tensor::full({}, 7).item() == 7);

  Floats values{1, 2};
  CHECK(Tensor::borrow(values, {2}).values().data() == values.data());
  CHECK(Tensor::borrow(gw::Device::cpu(), values.data(), {2}, std::make_shared<int>()).data() ==
        values.data());
  CHECK(holds(Tensor::copy_of(values, {2}).to(gw::Device::cpu()).contiguous().clone(), values));
  CHECK(gw::cast(matrix(), gw::DType::int64).to_vector<std::int64_t>().back() == 4);

  gw::set_seed(1);
  const Tensor drawn = Tensor::uniform({3}, 2, 3);
  gw::set_seed(1);
  CHECK(holds(Tensor::uniform({3}, 2, 3), drawn.to_vector()) && holds(drawn >= 2, {1, 1, 1}));
  CHECK(holds(Tensor::normal({1}, 5, 0), {5}));
}

void element_wise() {
  const Tensor x = Tensor::copy_of({-1.F, 4.F}, {2});
  const gw::Operand two = 2;
  CHECK(holds((x + 1) * two - x / 2, {0.5, 8}) && holds(-x, {1, -4}));
  CHECK(holds(gw::maximum(x, 0), {0, 4}) && holds(gw::minimum(x, 0), {-1, 0}));
  CHECK(holds((x < 4) + (x <= 4) + (x > 4), {2, 1}) && holds(gw::where(gw::equal(x, 4), x, 9), {9, 4}));
  CHECK(holds(gw::sqrt(gw::abs(x)), {1, 2}) && holds(gw::log(gw::exp(x)), {-1, 4}));
  CHECK(holds(gw::square(x), {1, 16}) && holds(gw::pow(x, 3), {-1, 64}) && holds(gw::clamp(x, 0, 1), {0, 1}));
  CHECK(holds(gw::relu(x), {0, 4}) && holds(gw::leaky_relu(x), {-0.01F, 4}));
  CHECK(holds(gw::sigmoid(x), {0.26894F, 0.98201F}) && holds(gw::tanh(x), {-0.76159F, 0.99933F}));
  CHECK(holds(gw::gelu(x), {-0.15866F, 3.99987F}) &&
        holds(gw::gelu(x, gw::GeluForm::tanh), {-0.15881F, 3.99993F}));
}

void along_axes() {
  const Tensor m = matrix();
  CHECK(gw::sum(m).item() == 10 && gw::mean(m).item() == 2.5 &&
        holds(gw::sum(m, 0, gw::KeepAxis::no), {4, 6}));
  CHECK(gw::mean(m, 1, gw::KeepAxis::yes).shape() == gw::Shape{2, 1});
  CHECK(holds(gw::equal(gw::argmax(m), 1), {1, 1}));
  CHECK(holds(gw::softmax(m), {0.26894F, 0.73106F, 0.26894F, 0.73106F}));
  CHECK(holds(gw::exp(gw::log_softmax(m, 0)), gw::softmax(m, 0).to_vector()));
  CHECK(gw::flatten(picture()).shape() == gw::Shape{1, 4} && holds(gw::transpose(m), {1, 3, 2, 4}));
  CHECK(holds(gw::cat({gw::slice(m, 0, 1, 2), m}), {3, 4, 1, 2, 3, 4}));
  CHECK(holds(gw::gather(m, 1, gw::reshape(labels(), {2, 1})), {2, 3}));
  CHECK(holds(gw::embedding(labels(), m), {3, 4, 1, 2}));
}

void products_and_norms() {
  const Tensor m = matrix();
  const Tensor ones = Tensor::full({2}, 1);
  CHECK(holds(gw::matmul(m, m), {7, 10, 15, 22}) && holds(gw::linear(m, m, ones), {6, 12, 12, 26}));
  CHECK(holds(gw::pairwise_dots(gw::reshape(m, {1, 2, 2})), {11}));
  CHECK(
      holds(gw::conv2d(picture(), picture(), {}, gw::ConvOptions{.stride = 2, .padding = {1, 0}}), {11, 11}));
  const gw::Size2d window{1, 2};
  CHECK(window.height == 1 && window.width == 2 && window != gw::Size2d(2));
  CHECK(holds(gw::max_pool2d(picture(), window), {2, 4}));
  CHECK(holds(gw::avg_pool2d(picture(), 2, gw::PoolOptions{.stride = 1, .padding = 0}), {2.5}));
  CHECK(holds(gw::layer_norm(m, ones, ones, 1e-9F), {0, 2, 0, 2}));
  const Tensor qkv = Tensor::copy_of({0.F, 0.F, 2.F, 0.F, 0.F, 4.F}, {1, 2, 3});
  CHECK(holds(gw::causal_attention(qkv, 1, gw::AttentionOptions{.dropout = 0.5F}), {2, 3}));

  CHECK(!gw::is_training() && holds(gw::dropout(m, 0.5F), m.to_vector()));
  const gw::TrainingMode training;
  const gw::RunningStatistics running{
      .mean = Tensor::zeros({2}), .variance = ones.clone(), .batches = Tensor::zeros({}, gw::DType::int64)};
  CHECK(holds(gw::batch_norm(m, running, {}, {}, gw::BatchNormOptions{.momentum = 0.5F, .eps = 1e-9F}),
              {-1, -1, 1, 1}));
  CHECK(holds(running.mean, {1, 1.5}) && running.batches.item() == 1);
}

void losses() {
  const Tensor m = matrix();
  CHECK(holds(gw::cross_entropy(m, labels(), {.reduction = gw::Reduction::none}), {0.31326F, 1.31326F}));
  const gw::LossOptions first{.reduction = gw::Reduction::mean, .ignore_index = 0};
  CHECK(gw::accuracy(m, labels(), first).item() == 1 && gw::accuracy(m, labels()).item() == 0.5);
  CHECK(near(gw::binary_cross_entropy_with_logits(Tensor::zeros({2}), labels()).item(), 0.69315));
  CHECK(gw::mse_loss(m, m + 2, {.reduction = gw::Reduction::sum}).item() == 16);
}

void gradients() {
  const Tensor x = matrix().set_requires_grad();
  const gw::CustomForward twice = [](std::span<const Tensor> inputs) { return inputs[0] * 2; };
  const gw::CustomBackward back = [](std::span<const Tensor>, const Tensor&, const Tensor& output_grad) {
    return std::vector{output_grad * 2};
  };
  gw::sum(gw::custom_op("twice", {gw::recompute([x] { return x * x; })}, twice, back)).backward();
  CHECK(holds(x.grad(), {4, 8, 12, 16}) && x.requires_grad() && !x.detach().requires_grad());
  x.clear_grad();
  const gw::NoGrad no_grad;
  CHECK(!x.grad().defined() && !(x * x).requires_grad());
}

/// The model of files/weights.safetensors.
struct Net : gw::Module {
  gw::Conv2d& stem = add<gw::Conv2d>("stem", 2, 1, gw::Size2d{1, 2}, gw::ConvOptions{}, gw::Bias::no);
  gw::Linear& head = add<gw::Linear>("head", 3, 2, gw::Bias::yes);
};

struct Scaled : gw::Module {
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return inner(x) * scale + shift; }

  Tensor scale = add_parameter("scale", Tensor::full({}, 2));
  Tensor shift = add_buffer("shift", Tensor::full({}, 1));
  gw::Module& inner = add_module("inner", std::make_unique<gw::ReLU>());
};

void modules() {
  Net net;
  gw::load_weights(net, "files/weights.safetensors");
  CHECK(holds(net.stem.weight(), {1, 2, 3, 4}) && !net.stem.bias().defined() &&
        net.stem.options().stride == 1);
  CHECK(holds(net.head.bias(), {10, 20}) && holds(net.head(Tensor::full({1, 3}, 1)), {11.5, 18.5}));
  net.freeze();
  net.unfreeze("head.*");
  CHECK(!net.stem.weight().requires_grad() && net.head.weight().requires_grad());

  Scaled scaled;
  scaled.move_to(gw::Device::cpu());
  const gw::NamedTensor first = scaled.parameters().front();
  CHECK(first.name == "scale" && first.tensor.item() == 2 && scaled.buffers().front().name == "shift");
  CHECK(holds(scaled(matrix()), {3, 5, 7, 9}));
  gw::save_weights(scaled, "scaled.safetensors");
  CHECK(throws<gw::Error>([&] { gw::load_weights(net, "scaled.safetensors"); }));
}

void layers() {
  gw::Sequential all;
  const gw::BatchNorm& norm = all.append<gw::BatchNorm>(1, gw::BatchNormOptions{});
  const gw::MaxPool2d& pool = all.append<gw::MaxPool2d>(gw::Size2d{1, 2}, gw::PoolOptions{});
  all.append<gw::AvgPool2d>(1);
  all.append<gw::Flatten>();
  const gw::LayerNorm& last = all.append<gw::LayerNorm>(2, 1e-9F);
  all.append<gw::Dropout>(0.5F);
  all.append<gw::GELU>(gw::GeluForm::exact);
  all.append<gw::Tanh>();
  all.append<gw::Sigmoid>();
  CHECK(holds(all(picture()), {0.46074F, 0.66519F}));
  CHECK(pool.window().width == 2 && pool.options().padding == 0);
  CHECK(holds(norm.weight() + norm.bias() + norm.running().variance, {2}));
  CHECK(holds(norm.forward_relu(picture(), picture() * 0 - 2), {0, 0, 1, 2}));
  CHECK(holds(last.weight() + last.bias(), {1, 1}));
  const gw::Embedding rows(2, 3, 0.1F);
  CHECK(holds(rows(labels()), gw::embedding(labels(), rows.weight()).to_vector()));
}

}  // namespace

int main() {
  gw::set_threads(1);
  gw::set_tf32(false);
  gw::set_precision(gw::has_bf16() ? gw::Precision::bf16 : gw::Precision::fp32);
  CHECK(holds(gw::matmul(matrix(), matrix()), {7, 10, 15, 22}));
  gw::set_precision(gw::Precision::fp32);
  storage();
  element_wise();
  along_axes();
  products_and_norms();
  losses();
  gradients();
  modules();
  layers();
  gw::synchronize();
}
