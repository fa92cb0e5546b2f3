#include "harness.hpp"

EXAMPLE(gradients, 1) {
#include "tensors.md"
  assert(gradient.size() == 12);
}

#include "tensors.md#ops"

EXAMPLE(composed_loss, 1) {
  const gw::Tensor loss = focal_loss(gw::Tensor::zeros({3, 2}), gw::Tensor::zeros({3}, gw::DType::int64));
  assert(near(loss.item(), 0.25 * std::log(2)));
}

EXAMPLE(recomputation, 1) {
  const gw::Linear block(3, 3);
  gw::Tensor x = gw::Tensor::full({2, 3}, 1);
#include "tensors.md#gradients"
  gw::sum(x).backward();
  assert(block.weight().grad().to_vector()[0] == 2);
}

EXAMPLE(modules, 1) {
#include "tensors.md#modules"
  assert(std::ranges::count_if(net.parameters(), [](auto& p) { return p.tensor.requires_grad(); }) == 3);
}

#include "tensors.md#custom-ops"

EXAMPLE(custom_op, 1) {
  const gw::Tensor x = gw::Tensor::full({1}, 1).set_requires_grad();
  sine(x).backward();
  assert(near(x.grad().item(), std::cos(1)));
}

EXAMPLE(masked_tokens, 1) {
  const gw::Tensor logits = gw::Tensor::zeros({2, 4});
  const gw::Tensor labels = gw::Tensor::copy_of<std::int64_t>({1, -100}, {2});
  const int unmasked_tokens = 1;
#include "strategies.md#masked-tokens"
  assert(near(loss.mean.item(), std::log(4)));
}

GPU_EXAMPLE(predictor_on_a_gpu, 1) {
  const gw::Tensor x = some_samples(3)["x"];
  std::filesystem::create_directory("run");
  gw::save_weights(MyModel(), "run/model.safetensors");
#include "predictor.md"
  assert(logits.shape() == gw::Shape({3, 10}));
}

EXAMPLE(predictor_with_a_function, 1) {
  MyModel model;
  const gw::Predictor predictor{model};
  const gw::Tensor pictures = some_samples(100)["x"];
#include "predictor.md#several-inputs-or-outputs"
  assert(near(gw::mean(results["probabilities"]).item(), 0.1));
}

EXAMPLE(model_folder, 1) {
#include "model-folders.md#in-a-program"
  assert(gw::read_model_config("flower-model").labels == data.class_names);
}
