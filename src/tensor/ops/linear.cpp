#include "tensor/checks.hpp"
#include "tensor/ops/factor.hpp"
#include "tensor/ops/fused.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

using kernels::Index;

/// y = x w + bias, with x and y as matrices of rows.
struct Affine {
  /// Whether the weight is stored as [out, in].
  bool transposed = false;
  bool relu = false;
  bool may_skip_zeros = false;
};

template <class T>
kernels::MatrixOf<T> rows_of(const Factor<T>& factor, Index width) {
  return {factor.data(), width, 1};
}

/// Adds a product to an input's gradient, with no pass over memory beside the product's own.
template <class T>
void add_product(Gradients& inputs, std::size_t input, Device device, kernels::MatMulOf<T> product) {
  product.may_skip_zeros = true;
  inputs.write_or_add(input, [&](float* c, bool accumulate) {
    product.c = c;
    product.accumulate = accumulate;
    launch(device, product);
  });
}

template <class T>
Tensor multiply_as(Affine form, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Index samples = around(x.shape(), x.shape().axes() - 1).outer;
  const Index features = x.shape()[-1];
  const Index outputs = weight.shape()[form.transposed ? 0 : 1];
  const auto matrix_of = [=](const Factor<T>& w) {
    return form.transposed ? rows_of(w, features).transposed() : rows_of(w, outputs);
  };
  const Factor<T> left(x);
  const Factor<T> right(weight);
  const Tensor y = make_tensor(x.device(), x.shape().with(-1, outputs));
  launch(x.device(),
         kernels::MatMulOf<T>{samples, outputs, features, rows_of(left, features), matrix_of(right),
                              data_of(y), false, data_of(bias), form.relu, form.may_skip_zeros});

  auto backward = [=, y = form.relu ? y.detach() : Tensor{}](const Tensor& result_gradient,
                                                             Gradients& inputs) {
    const Tensor dy = before_relu(y, result_gradient);
    const Device device = dy.device();
    inputs.write(2, [&](float* dbias) {
      launch(device, kernels::Sum{{1, samples, outputs}, 1, data_of(dy), dbias});
    });
    const Factor<T> gradient(dy);
    const auto dy_rows = rows_of(gradient, outputs);
    const auto x_rows = rows_of(left, features);
    add_product<T>(inputs, 0, device, {samples, features, outputs, dy_rows, matrix_of(right).transposed()});
    if (form.transposed) {
      add_product<T>(inputs, 1, device, {outputs, features, samples, dy_rows.transposed(), x_rows});
    } else {
      add_product<T>(inputs, 1, device, {features, outputs, samples, x_rows.transposed(), dy_rows});
    }
  };
  return record(y, {x, weight, bias}, std::move(backward));
}

Tensor multiply(Affine form, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return multiplies_in_bf16(x.device()) ? multiply_as<BFloat16>(form, x, weight, bias)
                                        : multiply_as<float>(form, x, weight, bias);
}

Tensor affine(std::string_view op, Affine form, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  require_float(op, x);
  require_axes(op, weight, 2, "the weight", form.transposed ? "[out, in]" : "[in, out]");
  const Index features = weight.shape()[form.transposed ? 1 : 0];
  if (x.shape().axes() == 0 || x.shape()[-1] != features) {
    fail("{}: the input has shape {}, but a weight of shape {} needs {} along the last axis", op,
         to_string(x.shape()), to_string(weight.shape()), features);
  }
  require_same_device(op, x, weight);
  require_vector(op, bias, weight.shape()[form.transposed ? 0 : 1], "the bias", weight);
  form.may_skip_zeros = true;
  return multiply(form, x.contiguous(), weight, bias);
}

}  // namespace

Tensor before_relu(const Tensor& y, const Tensor& dy) {
  if (!y.defined()) return dy;
  Tensor dx = make_like(dy);
  launch(dy.device(), kernels::UnaryBackward{kernels::unary::Relu{}, y.shape().elements(), data_of(y),
                                             data_of(dy), data_of(dx)});
  return dx;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return affine("linear", {.transposed = true}, x, weight, bias);
}

Tensor linear_relu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return affine("linear", {.transposed = true, .relu = true}, x, weight, bias);
}

Tensor matmul_add(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return affine("matmul_add", {}, x, weight, bias);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  require_axes("matmul", a, 2, "the left matrix", "[m, k]");
  require_axes("matmul", b, 2, "the right matrix", "[k, n]");
  if (b.shape()[0] != a.shape()[1])
    fail("matmul: shapes {} and {} cannot be multiplied", to_string(a.shape()), to_string(b.shape()));
  require_same_device("matmul", a, b);
  return multiply({}, a, b, {});
}

Tensor pairwise_dots(const Tensor& x) {
  require_axes("pairwise_dots", x, 3, "the input", "[samples, vectors, width]");
  const kernels::PairsShape shape{x.shape()[0], x.shape()[1], x.shape()[2]};
  const Tensor y = make_tensor(x.device(), {shape.batch, shape.pairs()});
  launch(x.device(), kernels::PairwiseDots{shape, data_of(x), data_of(y)});
  return record(y, {x}, [shape, x = x.detach()](const Tensor& dy, Gradients& inputs) {
    inputs.write(0, [&](float* dx) {
      launch(dy.device(), kernels::PairwiseDotsBackward{shape, data_of(x), data_of(dy), dx});
    });
  });
}

}  // namespace gradwire
