#include <limits>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

TEST_CASE("losses") {
  const LossOptions options{GENERATE(Reduction::mean, Reduction::sum, Reduction::none)};
  CAPTURE(options.reduction);
  for (const Shape& shape :
       {Shape{0, 3}, Shape{1, 1}, Shape{7, 2}, Shape{64, 10}, Shape{5, 17}, Shape{67, 1001}}) {
    const Input logits = any(shape, -4, 4);
    check(OP(cross_entropy(x[0], x[1], options)), {logits, below(shape[1], {shape[0]})});
    check(OP(cross_entropy(x[0], softmax(x[1]), options)), {logits, any(shape)});
    check(OP(binary_cross_entropy_with_logits(x[0], x[1], options)), {logits, any(shape, 0, 1)});
    check(OP(mse_loss(x[0], x[1], options)), {logits, any(shape)});
  }
  for (const Shape& shape : {Shape{}, Shape{2, 3, 4, 5}}) {
    check(OP(binary_cross_entropy_with_logits(x[0], x[1], options)), {ties(shape), any(shape, 0, 1)});
    check(OP(mse_loss(x[0], x[1], options)), {any(shape), any(shape)});
  }
}

TEST_CASE("ignored labels") {
  const Reduction reduction = GENERATE(Reduction::mean, Reduction::sum, Reduction::none);
  for (const Shape& shape : {Shape{9, 2}, Shape{67, 5}, Shape{40, 1001}}) {
    const Tensor labels = draw(below(shape[1], {shape[0]}));
    const Tensor is_masked = draw(any({shape[0]}), 1) > 0;
    // Below the classes, among them, and above.
    for (const std::int64_t ignored : {-100, 1, 2000}) {
      const LossOptions options{reduction, ignored};
      const Tensor masked =
          cast(where(is_masked, static_cast<double>(ignored), cast(labels, DType::float32)), DType::int64);
      check_on(OP(cross_entropy(x[0], x[1], options)), {draw(any(shape, -4, 4)), masked});
      check_on(OP(accuracy(x[0], x[1], options)), {draw(ties(shape)), masked});
    }
  }
}

TEST_CASE("an ignored sample's logits are never looked at, and the mean of no samples is NaN") {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Tensor logits = Tensor::copy_of({nan, nan, 0.F, 0.F}, {2, 2}).set_requires_grad();
  const auto loss_for = [&](std::int64_t second) {
    return cross_entropy(logits, Tensor::copy_of<std::int64_t>({-1, second}, {2}), {.ignore_index = -1});
  };
  loss_for(0).backward();
  CHECK(logits.grad().to_vector() == std::vector<float>{0, 0, -0.5, 0.5});
  CHECK(std::isnan(loss_for(-1).item()));
}

TEST_CASE("soft labels need not add up to one") {
  check(OP(cross_entropy(x[0], x[1])), {any({5, 3}), any({5, 3}, 0, 1)});
}

TEST_CASE("labels of any integer dtype") {
  for (const DType dtype : {DType::int8, DType::uint8, DType::int32, DType::uint32, DType::uint64}) {
    check(OP(cross_entropy(x[0], x[1])), {any({9, 4}), below(4, {9}, dtype)});
    check(OP(binary_cross_entropy_with_logits(x[0], x[1])), {any({9}), below(2, {9}, dtype)});
    check(OP(accuracy(x[0], x[1])), {ties({9, 4}), below(4, {9}, dtype)});
  }
  check(OP(accuracy(x[0], x[1])), {any({50, 3}), any({50, 3}, 0, 1)});
}

TEST_CASE("extreme logits give finite losses and gradients") {
  const Tensor logits = Tensor::copy_of({1e4F, -1e4F, -1e4F, 1e4F}, {2, 2}).set_requires_grad();
  const Tensor first_class = Tensor::copy_of<float>({1, 0, 1, 0}, {2, 2});
  const auto check_loss = [&](const Tensor& loss) {
    CHECK(loss.item() == Approx(1e4));
    logits.clear_grad();
    loss.backward();
    return logits.grad().to_vector();
  };
  using Floats = std::vector<float>;
  CHECK(check_loss(cross_entropy(logits, Tensor::zeros({2}, DType::int64))) == Floats{0, 0, -0.5, 0.5});
  CHECK(check_loss(cross_entropy(logits, first_class)) == Floats{0, 0, -0.5, 0.5});
  CHECK(check_loss(2 * binary_cross_entropy_with_logits(logits, first_class)) == Floats{0, 0, -0.5, 0.5});
}

TEST_CASE("a masked class costs nothing, and a NaN logit is not hidden") {
  const auto loss_beside = [](float logit) {
    return cross_entropy(Tensor::copy_of({1.F, logit}, {1, 2}), Tensor::zeros({1}, DType::int64)).item();
  };
  CHECK(loss_beside(-std::numeric_limits<float>::infinity()) == 0);
  CHECK(std::isnan(loss_beside(std::numeric_limits<float>::quiet_NaN())));
}

}  // namespace
}  // namespace gradwire
