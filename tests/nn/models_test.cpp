// The ResNets and GPT. The process tests hold them to PyTorch, timm and Transformers.

#include <gradwire/context.hpp>
#include <gradwire/models.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

constexpr GptOptions small_gpt{.vocabulary = 11,
                               .length = 9,
                               .width = 8,
                               .heads = 2,
                               .layers = 2,
                               .embedding_dropout = 0.1F,
                               .attention_dropout = 0.2F,
                               .residual_dropout = 0.3F};

/// The gradients and buffers after a training pass.
std::vector<std::vector<float>> outcome(const Module& model, const Tensor& x) {
  const TrainingMode training;
  sum(square(model(x))).backward();
  std::vector<std::vector<float>> all;
  for (const auto& [name, tensor] : model.parameters()) all.push_back(tensor.grad().to_vector());
  for (const auto& [name, tensor] : model.buffers()) all.push_back(cast(tensor, DType::float32).to_vector());
  return all;
}

TEST_CASE("the ResNets have as many parameters as torchvision's") {
  const DeviceScope on_cpu(Device::cpu());
  for (const auto& [name, count] :
       {std::pair{"resnet18", 11'689'512}, {"resnet34", 21'797'672}, {"resnet50", 25'557'032}}) {
    std::int64_t found = 0;
    for (const NamedTensor& named : make_model(name, {.input = {3, 224, 224}, .classes = 1000})->parameters())
      found += named.tensor.shape().elements();
    CHECK(found == count);
  }
  CHECK_THAT(error_of([] { make_model("resnet18", {.input = {784}}); }), has_text("[784]"));
}

TEST_CASE("recomputation changes no bit of a GPT's gradients") {
  const auto with = [](bool recompute) {
    GptOptions options = small_gpt;
    options.recompute = recompute;
    set_seed(1);
    return outcome(*make_gpt(options), draw(below(11, {3, 7})));
  };
  CHECK(with(true) == with(false));
}

TEST_CASE("recomputation changes no bit of a ResNet's gradients or statistics") {
  const DeviceScope on_cpu(Device::cpu());
  const auto with = [](bool recompute) {
    set_seed(1);
    return outcome(*make_model("resnet18", {.input = {3, 20, 20}, .recompute = recompute}),
                   draw(any({3, 3, 20, 20})));
  };
  const bool equal = with(true) == with(false);
  CHECK(equal);
}

TEST_CASE("a GPT refuses bad sizes and tokens") {
  CHECK_THAT(error_of([] { make_gpt({.width = 10, .heads = 4}); }), has_text("4 heads"));
  CHECK_THAT(error_of([] { make_gpt({.layers = 0}); }), has_text("layers"));
  CHECK_THAT(error_of([] { make_gpt({.attention_dropout = 2}); }), has_text("probability"));
  const std::unique_ptr<Module> model = make_gpt(small_gpt);
  CHECK_THAT(error_of([&] { (*model)(Tensor::zeros({1, 10}, DType::int64)); }), has_text("at most 9"));
  CHECK((*model)(Tensor::zeros({2, 9}, DType::int64)).shape() == Shape{2, 9, 11});
}

}  // namespace
}  // namespace gradwire
