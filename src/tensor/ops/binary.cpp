#include <bit>

#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "tensor/checks.hpp"
#include "tensor/ops/broadcast.hpp"

namespace gradwire {

struct OperandAccess {
  static const Tensor& tensor(const Operand& operand) { return operand.tensor_; }
  static std::optional<double> number(const Operand& operand) { return operand.number_; }
};

namespace {

/// A tensor as it is, or a number as a scalar of this dtype on the device of `other`.
Tensor beside(const Operand& operand, const Operand& other, DType number_dtype = DType::float32) {
  const std::optional<double> number = OperandAccess::number(operand);
  if (!number) return OperandAccess::tensor(operand);
  const Tensor& neighbour = OperandAccess::tensor(other);
  const Device device = neighbour.defined() ? neighbour.device() : current_device();
  if (number_dtype == DType::float32) return Tensor::full({}, static_cast<float>(*number), device);
  const Tensor exact = Tensor::empty({}, DType::float64, device);
  fill(exact, std::bit_cast<std::uint64_t>(*number));
  return cast(exact, number_dtype);
}

namespace binary = kernels::binary;

/// An op whose inputs' gradients, before they are summed over broadcast axes, are `da(dy)` and `db(dy)`.
template <class GradientA, class GradientB>
Tensor differentiable(std::string_view op, const kernels::BinaryOp& functor, const Tensor& a, const Tensor& b,
                      GradientA da, GradientB db) {
  const Tensor y = combine(op, functor, a, b);
  return record(y, {a, b},
                [da, db, a_shape = a.shape(), b_shape = b.shape()](const Tensor& dy, Gradients& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(da(dy), a_shape));
                  if (inputs.wants(1)) inputs.add(1, sum_to(db(dy), b_shape));
                });
}

Tensor unchanged(const Tensor& dy) { return dy; }

/// What a backward function may keep of an operand. It is checked later, under the op's name.
Tensor saved(const Tensor& x) { return x.defined() ? x.detach() : x; }

auto times(const Tensor& factor) {
  return [factor = saved(factor)](const Tensor& dy) { return dy * factor; };
}

auto share_of_maximum(const Tensor& a, const Tensor& b) {
  return [a = saved(a), b = saved(b)](const Tensor& dy) {
    return dy * combine("maximum", binary::ShareOfMaximum{}, a, b);
  };
}

auto masked(const Tensor& condition, bool wanted) {
  return
      [condition, wanted](const Tensor& dy) { return combine("where", binary::Mask{wanted}, condition, dy); };
}

Tensor compare(kernels::Compare::Relation relation, const Operand& left, const Operand& right) {
  // As in PyTorch, a number beside a float32 tensor is rounded first, so that a tensor of 0.1 equals 0.1.
  Tensor a = beside(left, right);
  Tensor b = beside(right, left);
  require_defined("compare", a);
  require_defined("compare", b);
  if (a.dtype() != DType::float32 || b.dtype() != DType::float32) {
    const NoGrad no_grad;
    a = cast(beside(left, right, DType::float64), DType::float64);
    b = cast(beside(right, left, DType::float64), DType::float64);
  }
  Tensor y = make_broadcast("compare", a, b);
  const Shape& shape = y.shape();
  launch(y.device(), kernels::Compare{relation, shape, a.dtype(), strided<const void>(a, shape),
                                      strided<const void>(b, shape), strided<float>(y, shape)});
  return y;
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) {
  return differentiable("add", binary::Add{}, beside(a, b), beside(b, a), unchanged, unchanged);
}

Tensor operator-(const Operand& a, const Operand& b) {
  return differentiable("subtract", binary::Subtract{}, beside(a, b), beside(b, a), unchanged,
                        [](const Tensor& dy) { return -dy; });
}

Tensor operator*(const Operand& a, const Operand& b) {
  const Tensor left = beside(a, b);
  const Tensor right = beside(b, a);
  return differentiable("multiply", binary::Multiply{}, left, right, times(right), times(left));
}

Tensor operator/(const Operand& a, const Operand& b) {
  const Tensor top = beside(a, b);
  const Tensor bottom = beside(b, a);
  return differentiable(
      "divide", binary::Divide{}, top, bottom, [b = saved(bottom)](const Tensor& dy) { return dy / b; },
      [a = saved(top), b = saved(bottom)](const Tensor& dy) { return -dy * (a / b / b); });
}

Tensor maximum(const Operand& a, const Operand& b) {
  const Tensor left = beside(a, b);
  const Tensor right = beside(b, a);
  return differentiable("maximum", binary::Maximum{}, left, right, share_of_maximum(left, right),
                        share_of_maximum(right, left));
}

Tensor minimum(const Operand& a, const Operand& b) {
  const Tensor left = beside(a, b);
  const Tensor right = beside(b, a);
  return differentiable("minimum", binary::Minimum{}, left, right, share_of_maximum(right, left),
                        share_of_maximum(left, right));
}

Tensor operator<(const Operand& a, const Operand& b) {
  return compare(kernels::Compare::Relation::less, a, b);
}
Tensor operator<=(const Operand& a, const Operand& b) {
  return compare(kernels::Compare::Relation::less_equal, a, b);
}
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tensor equal(const Operand& a, const Operand& b) { return compare(kernels::Compare::Relation::equal, a, b); }

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  require_defined("where", condition);
  const Tensor is_zero = equal(condition, 0);
  const auto branch = [&](const Tensor& x, bool where_zero) {
    return differentiable("where", binary::Mask{where_zero}, is_zero, x, unchanged,
                          masked(is_zero, where_zero));
  };
  return differentiable("where", binary::Add{}, branch(beside(a, condition), false),
                        branch(beside(b, condition), true), unchanged, unchanged);
}

}  // namespace gradwire
