#include <cmath>
#include <limits>
#include <utility>

#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "base/dtype.hpp"
#include "tensor/checks.hpp"
#include "tensor/random.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

namespace unary = kernels::unary;

Tensor map(std::string_view op, const kernels::UnaryOp& functor, const Tensor& x) {
  require_float(op, x);
  const Tensor y = make_like(x);
  const std::int64_t count = x.shape().elements();
  launch(x.device(), kernels::Unary{functor, count, data_of(x), data_of(y)});
  const bool from_output = std::visit([](const auto& f) { return f.from_output; }, functor);
  return record(
      y, {x}, [functor, count, saved = (from_output ? y : x).detach()](const Tensor& dy, Gradients& inputs) {
        inputs.write(0, [&](float* dx) {
          launch(dy.device(), kernels::UnaryBackward{functor, count, data_of(saved), data_of(dy), dx});
        });
      });
}

template <class To, class From>
bool fits(From value) {
  if constexpr (std::floating_point<To>) {
    return true;
  } else if constexpr (std::floating_point<From>) {
    const double whole = std::trunc(static_cast<double>(value));
    return whole >= static_cast<double>(std::numeric_limits<To>::min()) &&
           whole < std::ldexp(1.0, std::numeric_limits<To>::digits);
  } else {
    return std::in_range<To>(value);
  }
}

void require_values_fit(const Tensor& x, DType dtype) {
  visit_dtype(x.dtype(), [&]<class From>() {
    visit_dtype(dtype, [&]<class To>() {
      for (const From value : std::span(data_of<From>(x), static_cast<std::size_t>(x.shape().elements()))) {
        if (!fits<To>(value)) fail("cast: {} does not fit in {}", value, to_string(dtype));
      }
    });
  });
}

}  // namespace

Tensor operator-(const Tensor& x) { return map("negate", unary::Negate{}, x); }
Tensor abs(const Tensor& x) { return map("abs", unary::Abs{}, x); }
Tensor exp(const Tensor& x) { return map("exp", unary::Exp{}, x); }
Tensor log(const Tensor& x) { return map("log", unary::Log{}, x); }
Tensor sqrt(const Tensor& x) { return map("sqrt", unary::Sqrt{}, x); }
Tensor square(const Tensor& x) { return map("square", unary::Square{}, x); }
Tensor pow(const Tensor& x, float exponent) { return map("pow", unary::Pow{exponent}, x); }
Tensor relu(const Tensor& x) { return map("relu", unary::Relu{}, x); }
Tensor leaky_relu(const Tensor& x, float slope) { return map("leaky_relu", unary::LeakyRelu{slope}, x); }
Tensor sigmoid(const Tensor& x) { return map("sigmoid", unary::Sigmoid{}, x); }
Tensor tanh(const Tensor& x) { return map("tanh", unary::Tanh{}, x); }

Tensor clamp(const Tensor& x, float low, float high) {
  if (!(low <= high)) fail("clamp: the low bound {} is not at most the high bound {}", low, high);
  return map("clamp", unary::Clamp{low, high}, x);
}

Tensor cast(const Tensor& x, DType dtype) {
  require_defined("cast", x);
  if (x.dtype() == dtype) return x;
  if (is_integer(dtype)) require_values_fit(x, dtype);
  if (dtype == DType::float64 && is_recorded(std::span{&x, 1})) {
    fail("cast: no gradient flows through float64; detach() the tensor first");
  }
  Tensor y = make_tensor(x.shape(), layout_of(x), dtype);
  launch(x.device(),
         kernels::Cast{x.shape().elements(), data_of<void>(x), x.dtype(), data_of<void>(y), dtype});
  return y;
}

Tensor dropout(const Tensor& x, float probability) {
  require_float("dropout", x);
  if (!(probability >= 0 && probability <= 1))
    fail("dropout: the probability {} is not from 0 to 1", probability);
  if (!is_training() || probability == 0) return x;
  const std::int64_t count = x.shape().elements();
  const auto drop = [count, probability, numbers = next_random_range(count)](const Tensor& from, float* to) {
    launch(from.device(),
           kernels::Dropout{count, probability, numbers.key, numbers.first_counter, data_of(from), to});
  };
  const Tensor y = make_like(x);
  drop(x, data_of(y));
  return record(y, {x}, [drop](const Tensor& dy, Gradients& inputs) {
    inputs.write(0, [&](float* dx) { drop(dy, dx); });
  });
}

}  // namespace gradwire
