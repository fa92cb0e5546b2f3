#include <memory>

#include <gradwire/context.hpp>
#include <gradwire/error.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

using gradwire::recompute;
using reference::recompute;

TEST_CASE("recomputed functions have their gradients") {
  const std::vector<Input> inputs{any({5, 9}), any({9, 9}), any({9})};
  check(OP(recompute([=] { return tanh(linear(x[0], x[1], x[2])); })), inputs);
  check(OP(linear(recompute([=, y = exp(x[0])] { return y * layer_norm(linear(y, x[1])); }), x[1], x[2])),
        inputs);
  check(OP(recompute([=] { return x[2] * recompute([=] { return square(linear(x[0], x[1])); }) + x[0]; })),
        inputs);
  check(OP(recompute([=] { return x[0]; }) * x[2]), inputs);
  check(OP(recompute([=] { return conv2d(x[0], x[1]); })), {any({2, 3, 5, 5}), any({4, 3, 3, 3})});
}

TEST_CASE("a branch that gets no gradient adds nothing to what it was computed from") {
  const Tensor x = Tensor::full({3}, 1).set_requires_grad();
  const auto blocked = [](const Tensor& input) {
    return custom_op(
        "blocked", {input}, [](std::span<const Tensor> inputs) { return inputs[0].clone(); },
        [](std::span<const Tensor>, const Tensor&, const Tensor&) { return std::vector<Tensor>(1); });
  };
  sum(recompute([&, y = 2 * x] { return blocked(exp(y)) + blocked(y) + 3 * x; })).backward();
  CHECK(x.grad().to_vector() == std::vector<float>{3, 3, 3});
}

TEST_CASE("the second run draws the same numbers, and leaves no other trace") {
  const TrainingMode training;
  const auto outcome = [](bool recomputes) {
    set_seed(3);
    const RunningStatistics running{Tensor::zeros({8}), Tensor::full({8}, 1),
                                    Tensor::zeros({}, DType::int64)};
    const Tensor x = draw(any({6, 8})).set_requires_grad();
    const auto block = [=] {
      return square(batch_norm(dropout(x, 0.5F), running)) * Tensor::uniform({6, 8});
    };
    sum(dropout(recomputes ? recompute(block) : block(), 0.5F)).backward();
    CHECK(running.batches.item() == 1);
    return std::vector{x.grad().to_vector(), running.mean.to_vector(), Tensor::uniform({4}).to_vector()};
  };
  CHECK(outcome(true) == outcome(false));
}

TEST_CASE("what the function's ops saved is freed until the backward pass") {
  const Tensor x = Tensor::full({3}, 1, Device::cpu()).set_requires_grad();
  std::weak_ptr<std::vector<float>> saved;
  int calls = 0;
  const Tensor y = recompute([&] {
    const auto factor = std::make_shared<std::vector<float>>(3, 2.F);
    saved = factor;
    ++calls;
    return x * Tensor::borrow(*factor, {3}, factor);
  });
  CHECK(saved.expired());
  sum(y).backward();
  CHECK(calls == 2);
  CHECK(x.grad().to_vector() == std::vector<float>{2, 2, 2});
}

TEST_CASE("a function that changes its mind, or lets a tensor out, is an error") {
  const Tensor a = Tensor::full({3}, 1).set_requires_grad();
  const Tensor b = Tensor::full({3}, 2).set_requires_grad();
  int calls = 0;
  CHECK_THROWS_AS(sum(recompute([&] { return exp(++calls == 1 ? a : b); })).backward(), Error);

  Tensor inner;
  const Tensor y = recompute([&] { return exp(inner = a * b); });
  CHECK_THROWS_AS(sum(y + inner).backward(), Error);
  CHECK_THROWS_AS(recompute([] { return Tensor{}; }), Error);
}

}  // namespace
}  // namespace gradwire
