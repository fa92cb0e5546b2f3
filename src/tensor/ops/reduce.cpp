#include <algorithm>
#include <array>

#include <gradwire/ops.hpp>

#include "tensor/checks.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

Shape reduced(const Shape& shape, int axis, KeepAxis keep) {
  if (keep == KeepAxis::yes) return shape.with(axis, 1);
  std::array<std::int64_t, Shape::max_axes> extents{};
  std::copy(shape.begin() + axis + 1, shape.end(), std::copy_n(shape.begin(), axis, extents.begin()));
  return Shape(std::span(extents).first(static_cast<std::size_t>(shape.axes() - 1)));
}

enum class Average : bool { no, yes };

/// `stretchable` is the result's shape in a form that broadcasts to x's.
Tensor add_up(const Tensor& x, const kernels::AroundAxis& axis, Average average, const Shape& shape,
              const Shape& stretchable) {
  const double divisor = average == Average::yes ? static_cast<double>(axis.extent) : 1;
  const Tensor y = make_tensor(x.device(), shape);
  launch(x.device(), kernels::Sum{axis, divisor, data_of(x), data_of(y)});
  return record(y, {x}, [divisor, stretchable](const Tensor& dy, Gradients& inputs) {
    inputs.add(0, view_of(divisor == 1 ? dy : dy / divisor, stretchable));
  });
}

Tensor add_up_all(std::string_view op, const Tensor& x, Average average) {
  require_float(op, x);
  return add_up(x, {1, x.shape().elements(), 1}, average, {}, {});
}

Tensor add_up_along(std::string_view op, const Tensor& x, int axis, KeepAxis keep, Average average) {
  require_float(op, x);
  axis = resolve_axis(op, x.shape(), axis);
  return add_up(x.contiguous(), around(x.shape(), axis), average, reduced(x.shape(), axis, keep),
                x.shape().with(axis, 1));
}

Tensor normalise(std::string_view op, const Tensor& input, int axis, bool logarithm) {
  require_float(op, input);
  if (resolve_axis(op, input.shape(), axis) != input.shape().axes() - 1) {
    return transpose(normalise(op, transpose(input, axis, -1), -1, logarithm), axis, -1);
  }
  const Tensor x = input.contiguous();
  const Tensor y = make_like(x);
  const kernels::AroundAxis rows = around(x.shape(), x.shape().axes() - 1);
  launch(x.device(), kernels::Softmax{rows.outer, rows.extent, logarithm, data_of(x), data_of(y)});
  return record(y, {x}, [y = y.detach(), logarithm](const Tensor& dy, Gradients& inputs) {
    inputs.add(
        0, logarithm ? dy - exp(y) * sum(dy, -1, KeepAxis::yes) : y * (dy - sum(dy * y, -1, KeepAxis::yes)));
  });
}

}  // namespace

Tensor sum(const Tensor& x) { return add_up_all("sum", x, Average::no); }
Tensor mean(const Tensor& x) { return add_up_all("mean", x, Average::yes); }
Tensor sum(const Tensor& x, int axis, KeepAxis keep) {
  return add_up_along("sum", x, axis, keep, Average::no);
}
Tensor mean(const Tensor& x, int axis, KeepAxis keep) {
  return add_up_along("mean", x, axis, keep, Average::yes);
}

Tensor argmax(const Tensor& x, int axis, KeepAxis keep) {
  require_float("argmax", x);
  axis = resolve_axis("argmax", x.shape(), axis);
  if (x.shape()[axis] == 0) fail("argmax: axis {} of shape {} is empty", axis, to_string(x.shape()));
  const Tensor ordered = x.detach().contiguous();
  Tensor y = Tensor::empty(reduced(x.shape(), axis, keep), DType::int64, x.device());
  launch(x.device(), kernels::ArgMax{around(x.shape(), axis), data_of(ordered), data_of<std::int64_t>(y)});
  return y;
}

Tensor softmax(const Tensor& x, int axis) { return normalise("softmax", x, axis, false); }
Tensor log_softmax(const Tensor& x, int axis) { return normalise("log_softmax", x, axis, true); }

}  // namespace gradwire
