#include <gradwire/context.hpp>
#include <gradwire/layers.hpp>
#include <gradwire/models.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire {
namespace {

struct Net : Module {
  Net() {
    encoder.append<Linear>(3, 4);
    encoder.append<Tanh>();
    encoder.append<Linear>(4, 4, Bias::no);
  }
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return head(encoder(x)) * gain; }

  using Module::add;
  using Module::add_parameter;

  Sequential& encoder = add<Sequential>("encoder");
  Linear& head = add<Linear>("head", 4, 2);
  Tensor gain = add_parameter("gain", Tensor::full({}, 2));
};

std::string inventory(const Module& model) {
  std::string text;
  for (const auto& [name, tensor] : model.parameters()) text += name + to_string(tensor.shape()) + " ";
  return text;
}

/// The parameters that one backward pass gives a gradient.
std::string trained(const Module& model) {
  sum(model(Tensor::full({1, 3}, 1))).backward();
  std::string names;
  for (const auto& [name, tensor] : model.parameters()) {
    if (tensor.grad().defined()) names += name + " ";
    tensor.clear_grad();
  }
  return names;
}

TEST_CASE("parameters have PyTorch's names and order") {
  CHECK(inventory(Net()) ==
        "gain[] encoder.0.weight[4, 3] encoder.0.bias[4] encoder.2.weight[4, 4] head.weight[2, 4] "
        "head.bias[2] ");
}

TEST_CASE("a parameter starts as a copy") {
  const Tensor initial = Tensor::zeros({2});
  const Tensor parameter = Net().add_parameter("extra", initial);
  CHECK(parameter.data() != initial.data());
  CHECK(parameter.requires_grad());
  CHECK(parameter.to_vector() == initial.to_vector());
  CHECK_FALSE(initial.requires_grad());
}

TEST_CASE("frozen parameters get no gradient, but pass it on") {
  Net net;
  net.freeze("encoder.*");
  CHECK(trained(net) == "gain head.weight head.bias ");
  net.freeze();
  net.unfreeze("*.0.bias");
  CHECK(trained(net) == "encoder.0.bias ");
  CHECK(net.parameters().size() == 6);
  CHECK_THAT(error_of([&] { net.freeze("decoder.*"); }), has_text("decoder.*"));
}

TEST_CASE("bad names and sizes are refused") {
  Net net;
  CHECK_THAT(error_of([&] { net.add<ReLU>("head"); }), has_text("head"));
  CHECK_THAT(error_of([&] { net.add<ReLU>("gain"); }), has_text("gain"));
  CHECK_THAT(error_of([&] { net.add<ReLU>("a.b"); }), has_text("a.b"));
  CHECK_THAT(error_of([&] { net.add_parameter("", Tensor::zeros({})); }), has_text("name"));
  CHECK_THAT(error_of([&] { net.add_parameter("count", Tensor::zeros({}, DType::int64)); }),
             has_text("int64"));
  CHECK(inventory(net) == inventory(Net()));
  CHECK_THAT(error_of([] { Linear(-1, 3); }), has_text("Linear"));
  CHECK_THAT(error_of([] { Conv2d(1, 3, 0); }), has_text("Conv2d"));
  CHECK_THAT(error_of<Error>([] { Module()(Tensor::zeros({})); }), has_text("forward"));
}

TEST_CASE("the built-in models") {
  CHECK(inventory(*make_model("mlp")) ==
        "1.weight[1024, 784] 1.bias[1024] 3.weight[1024, 1024] 3.bias[1024] 5.weight[10, 1024] 5.bias[10] ");
  CHECK(inventory(*make_model("cnn")) ==
        "0.weight[32, 1, 3, 3] 0.bias[32] 3.weight[64, 32, 3, 3] 3.bias[64] "
        "7.weight[128, 3136] 7.bias[128] 9.weight[10, 128] 9.bias[10] ");
  for (const char* name : {"mlp", "cnn"}) {
    const auto logits = [&](std::uint64_t seed) {
      set_seed(seed);
      return (*make_model(name, {.input = {3, 9, 14}, .classes = 4}))(Tensor::full({2, 3, 9, 14}, 1));
    };
    CHECK(logits(1).shape() == Shape{2, 4});
    CHECK(logits(1).to_vector() == logits(1).to_vector());
    CHECK(logits(1).to_vector() != logits(2).to_vector());
  }
  CHECK_THAT(error_of([] { make_model("vgg"); }), has_text("vgg") && has_text("mlp"));
  CHECK_THAT(error_of([] { make_model("cnn", {.input = {784}}); }), has_text("[784]"));
  CHECK_THAT(error_of([] { make_model("cnn", {.input = {1, 3, 3}}); }), has_text("[1, 3, 3]"));
  CHECK_THAT(error_of([] { make_model("mlp", {.classes = 0}); }), has_text("class"));
}

}  // namespace
}  // namespace gradwire
