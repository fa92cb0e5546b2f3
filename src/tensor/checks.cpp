#include "tensor/checks.hpp"

#include <gradwire/ops.hpp>

#include "tensor/objections.hpp"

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

void require_same_device(std::string_view op, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device()) {
    fail("{}: one tensor is on {} and another on {}; move one with to()", op, to_string(a.device()),
         to_string(b.device()));
  }
}

void require_bias(std::string_view op, const Tensor& bias, const Tensor& weight) {
  if (!bias.defined()) return;
  require_float(op, bias);
  require_same_device(op, weight, bias);
  if (const std::int64_t outputs = weight.shape()[0]; bias.shape() != Shape{outputs}) {
    fail("{}: the bias must be [{}], not {}", op, outputs, to_string(bias.shape()));
  }
}

Tensor checked_indices(const char* op, const Tensor& indices, std::int64_t limit,
                       kernels::Requirement::Kind role) {
  if (!is_integer(indices.dtype())) {
    fail("{}: each {} must be an integer, not {}", op,
         role == kernels::Requirement::Kind::label ? "label" : "index", to_string(indices.dtype()));
  }
  Tensor wide = cast(indices, DType::int64).contiguous();
  require_values(wide, kernels::Requirement::below(op, role, limit));
  return wide;
}

}  // namespace gradwire
