// The suite's own tools must be right, and must be able to fail.

#include "tensor/check.hpp"

#include <limits>

#include "support/catch.hpp"
#include "support/errors.hpp"

namespace gradwire {
namespace {

TEST_CASE("the checker refuses NaN, infinity and small errors") {
  const auto accepts = [](float actual) { return deviation(Tensor::full({1}, actual), {{1, 1}}).empty(); };
  CHECK(accepts(1.000001F));
  CHECK_FALSE(accepts(1.00002F));
  CHECK_FALSE(accepts(std::numeric_limits<float>::quiet_NaN()));
  CHECK_FALSE(accepts(std::numeric_limits<float>::infinity()));
}

TEST_CASE("the channels-last variants really are stored in another order") {
  const Tensor x = channels_last(draw(any({2, 3, 4, 5})));
  CHECK_THAT(error_of([&] { (void)x.data(); }), has_text("contiguous"));
}

reference::Real every_reference_derivative(const std::vector<reference::Real>& elements) {
  const reference::Array x({2, 2, 3, 3}, elements);
  const reference::Array features =
      flatten(max_pool2d(tanh(conv2d(x, x, {}, {.padding = 1})), 2, {.stride = 1}));
  const reference::Array logits = linear(features, sqrt(abs(features))) / sum(sigmoid(x));
  return cross_entropy(logits, softmax(logits * logits)).elements[0];
}

TEST_CASE("the reference's gradients agree with central differences") {
  const std::vector<float> values = draw(any({36})).to_vector();
  const std::vector<reference::Real> x(values.begin(), values.end());
  const reference::Gradients gradients(std::vector{every_reference_derivative(x)}, std::vector{1.0F});
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto nudged = [&](double step) {
      std::vector<reference::Real> moved = x;
      moved[i] = x[i].value() + step;
      return every_reference_derivative(moved).value();
    };
    CHECK(gradients.by(x[i]).value == Approx((nudged(1e-6) - nudged(-1e-6)) / 2e-6).margin(1e-9));
  }
}

}  // namespace
}  // namespace gradwire
