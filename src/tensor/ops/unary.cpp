#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "base/dtype.hpp"
#include "tensor/checks.hpp"
#include "tensor/objections.hpp"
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

void require_values_fit(const Tensor& x, DType dtype) {
  const bool only_widens = is_integer(x.dtype()) && dtype == DType::int64 && x.dtype() != DType::uint64;
  visit_dtype(dtype, [&]<class To>() {
    if constexpr (std::integral<To>) {
      if (!only_widens) require_values(x, kernels::Requirement::fits<To>("cast"));
    }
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

Tensor gelu(const Tensor& x, GeluForm form) {
  return form == GeluForm::exact ? map("gelu", unary::Gelu{}, x) : map("gelu", unary::GeluTanh{}, x);
}

Tensor clamp(const Tensor& x, float low, float high) {
  if (!(low <= high)) fail("clamp: the low bound {} is not at most the high bound {}", low, high);
  return map("clamp", unary::Clamp{low, high}, x);
}

Tensor cast(const Tensor& x, DType dtype) {
  require_defined("cast", x);
  if (x.dtype() == dtype) return x;
  require_values_fit(x, dtype);
  if (dtype == DType::float64 && is_recorded(std::span{&x, 1})) {
    fail("cast: no gradient flows through float64; detach() the tensor first");
  }
  Tensor y = make_tensor(x.device(), x.shape(), layout_of(x), dtype);
  launch(x.device(),
         kernels::Cast{x.shape().elements(), data_of<void>(x), x.dtype(), data_of<void>(y), dtype});
  return y;
}

Tensor dropout(const Tensor& x, float probability) {
  require_float("dropout", x);
  require_probability("dropout", probability);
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
