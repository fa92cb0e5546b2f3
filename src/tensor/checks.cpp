#include "tensor/checks.hpp"

#include <gradwire/ops.hpp>

namespace gradwire {

int resolve_axis(std::string_view op, const Shape& shape, int axis) {
  if (axis < -shape.axes() || axis >= shape.axes()) {
    fail("{}: a tensor of shape {} has no axis {}", op, to_string(shape), axis);
  }
  return axis < 0 ? axis + shape.axes() : axis;
}

void require_defined(std::string_view op, const Tensor& x) {
  if (!x.defined()) fail("{}: the tensor is undefined", op);
}

void require_float(std::string_view op, const Tensor& x) {
  require_defined(op, x);
  if (x.dtype() != DType::float32) {
    fail("{}: needs float32, not {}; convert it with cast()", op, to_string(x.dtype()));
  }
}

void require_axes(std::string_view op, const Tensor& x, int count, std::string_view role,
                  std::string_view axes) {
  require_float(op, x);
  if (x.shape().axes() != count) fail("{}: {} must be {}, not {}", op, role, axes, to_string(x.shape()));
}

void require_bias(std::string_view op, const Tensor& bias, std::int64_t outputs) {
  if (!bias.defined()) return;
  require_float(op, bias);
  if (bias.shape() != Shape{outputs}) {
    fail("{}: the bias must be [{}], not {}", op, outputs, to_string(bias.shape()));
  }
}

Tensor checked_indices(std::string_view op, const Tensor& indices, std::int64_t limit,
                       std::string_view role) {
  if (!is_integer(indices.dtype()))
    fail("{}: each {} must be an integer, not {}", op, role, to_string(indices.dtype()));
  Tensor wide = cast(indices, DType::int64).contiguous();
  for (const std::int64_t index : wide.values<std::int64_t>()) {
    if (index < 0 || index >= limit)
      fail("{}: {} {} is out of range: it must be from 0 to {}", op, role, index, limit - 1);
  }
  return wide;
}

}  // namespace gradwire
