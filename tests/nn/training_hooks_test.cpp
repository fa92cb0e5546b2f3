// What a trainer relies on in the tape: gradients in its own memory, word of each, and repeatable dropout.

#include <limits>

#include "support/catch.hpp"
#include "tensor/backward.hpp"
#include "tensor/check.hpp"
#include "tensor/context.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

Tensor poisoned_memory(const Shape& shape) {
  return Tensor::full(shape, std::numeric_limits<float>::quiet_NaN());
}

TEST_CASE("a placed gradient is overwritten first and added to later") {
  const std::int64_t channels = GENERATE(1, 5, 16);
  Tensors inputs;
  for (const Shape& shape : {Shape{2, channels, 4, 4}, Shape{16, channels, 3, 3}, Shape{16}, Shape{16, 64}}) {
    const Tensor& input = inputs.emplace_back(draw(any(shape)).set_requires_grad());
    move_values(input, poisoned_memory(shape));
    place_gradient(input, poisoned_memory(shape));
  }
  check_on(OP(linear(flatten(conv2d(x[0], x[1], x[2])), x[3], x[2])), inputs);
}

TEST_CASE("each reached parameter is reported once, when its gradient is complete") {
  Tensors parameters;
  for (int i = 0; i < 4; ++i) parameters.push_back(Tensor::full({1}, 2).set_requires_grad());
  const Tensor &twice = parameters[0], &last = parameters[1], &frozen = parameters[2];
  frozen.set_requires_grad(false);
  const Tensor place = poisoned_memory({1});
  place_gradient(twice, place);

  BackwardPass pass((twice * frozen + twice) * last, parameters);
  CHECK((pass.reaches(0) && pass.reaches(1) && !pass.reaches(2) && !pass.reaches(3)));
  std::vector<std::size_t> order;
  Floats gradients;
  pass.run(0.5F, [&](std::size_t index) {
    order.push_back(index);
    gradients.push_back(parameters[index].grad().to_vector()[0]);
  });
  CHECK(order == std::vector<std::size_t>{1, 0});
  CHECK(gradients == Floats{3, 3});
  CHECK(place.item() == 3);
}

TEST_CASE("in a step, a sample's dropout depends on its position and not on its neighbours") {
  const auto masks = [](const SamplePosition& position) {
    const ContextScope scope({.training = true, .position = position});
    const Tensor ones = Tensor::full({position.samples, 3, 5, 7}, 1);
    const Tensor first = dropout(ones, 0.5F);
    return cat({first, dropout(channels_last(ones), 0.5F)}, 1);
  };
  const Tensor whole = masks({.seed = 1, .step = 2, .samples = 7});
  const Tensor share = masks({.seed = 1, .step = 2, .first_sample = 3, .samples = 2});
  CHECK((share.to_vector() == slice(whole, 0, 3, 5).to_vector()));
  CHECK((slice(whole, 1, 0, 3).to_vector() != slice(whole, 1, 3, 6).to_vector()));
  CHECK((whole.to_vector() != masks({.seed = 1, .step = 3, .samples = 7}).to_vector()));
  CHECK((whole.to_vector() != masks({.seed = 2, .step = 2, .samples = 7}).to_vector()));
}

}  // namespace
}  // namespace gradwire
