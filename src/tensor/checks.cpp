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

void require_vector(std::string_view op, const Tensor& vector, std::int64_t extent, std::string_view role,
                    const Tensor& x) {
  if (!vector.defined()) return;
  require_float(op, vector);
  require_same_device(op, x, vector);
  if (vector.shape() != Shape{extent})
    fail("{}: {} must be [{}], not {}", op, role, extent, to_string(vector.shape()));
}

void require_probability(std::string_view op, float probability) {
  if (!(probability >= 0 && probability <= 1))
    fail("{}: the probability {} is not from 0 to 1", op, probability);
}

Tensor checked_indices(const char* op, const Tensor& indices, std::int64_t limit,
                       kernels::Requirement::Kind role, std::optional<std::int64_t> ignored) {
  if (!is_integer(indices.dtype())) {
    fail("{}: each {} must be an integer, not {}", op,
         role == kernels::Requirement::Kind::label ? "label" : "index", to_string(indices.dtype()));
  }
  Tensor wide = cast(indices, DType::int64).contiguous();
  kernels::Requirement requirement = kernels::Requirement::below(op, role, limit);
  requirement.has_exception = ignored.has_value();
  requirement.exception = ignored.value_or(0);
  require_values(wide, requirement);
  return wide;
}

}  // namespace gradwire
