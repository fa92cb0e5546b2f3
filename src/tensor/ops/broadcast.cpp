#include "tensor/ops/broadcast.hpp"

#include <gradwire/ops.hpp>

#include "tensor/checks.hpp"

namespace gradwire {

Tensor make_broadcast(std::string_view op, const Tensor& a, const Tensor& b) {
  require_same_device(op, a, b);
  const bool a_longer = a.shape().axes() >= b.shape().axes();
  Shape shape = a_longer ? a.shape() : b.shape();
  const Shape& shorter = a_longer ? b.shape() : a.shape();
  for (int axis = -shorter.axes(); axis < 0; ++axis) {
    if (shorter[axis] == 1 || shorter[axis] == shape[axis]) continue;
    if (shape[axis] != 1)
      fail("{}: shapes {} and {} do not broadcast", op, to_string(a.shape()), to_string(b.shape()));
    shape = shape.with(axis, shorter[axis]);
  }
  const auto leads = [&](const Tensor& x) {
    return x.shape() == shape && layout_of(x) == Layout::channels_last;
  };
  return make_tensor(a.device(), shape, leads(a) || leads(b) ? Layout::channels_last : Layout::row_major);
}

Tensor combine(std::string_view op, const kernels::BinaryOp& functor, const Tensor& a, const Tensor& b) {
  require_float(op, a);
  require_float(op, b);
  Tensor y = make_broadcast(op, a, b);
  const Shape& shape = y.shape();
  launch(y.device(), kernels::Binary{functor, shape, strided<const float>(a, shape),
                                     strided<const float>(b, shape), strided<float>(y, shape)});
  return y;
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (shape.elements() == 1) return view_of(sum(x), shape);
  Tensor rest = x.contiguous();
  for (int axis = -x.shape().axes(); axis < 0; ++axis) {
    const bool stretched = axis < -shape.axes() || shape[axis] == 1;
    if (stretched && x.shape()[axis] != 1) rest = sum(rest, axis, KeepAxis::yes);
  }
  return view_of(rest, shape);
}

}  // namespace gradwire
