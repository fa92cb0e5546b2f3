#include "tensor/checks.hpp"
#include "tensor/ops/fused.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

using kernels::Index;
using kernels::Matrix;

Matrix rows_of(const Tensor& x) { return {data_of(x), x.shape()[-1], 1}; }

/// Adds a product to an input's gradient, with no pass over memory beside the product's own.
void add_product(Gradients& inputs, std::size_t input, Device device, kernels::MatMul product) {
  const Tensor total = inputs.running_total(input);
  product.accumulate = total.defined();
  product.may_skip_zeros = true;
  const auto multiply_into = [&](float* c) {
    product.c = c;
    launch(device, product);
  };
  product.accumulate ? multiply_into(data_of(total)) : inputs.write(input, multiply_into);
}

Tensor affine(const Tensor& input, const Tensor& weight, const Tensor& bias, bool with_relu) {
  require_float("linear", input);
  require_axes("linear", weight, 2, "the weight", "[out, in]");
  const Index outputs = weight.shape()[0];
  const Index features = weight.shape()[1];
  if (input.shape().axes() == 0 || input.shape()[-1] != features) {
    fail("linear: the input has shape {}, but a weight of shape {} needs {} along the last axis",
         to_string(input.shape()), to_string(weight.shape()), features);
  }
  require_same_device("linear", input, weight);
  require_bias("linear", bias, weight);

  const Tensor x = input.contiguous();
  const Index samples = around(x.shape(), x.shape().axes() - 1).outer;
  const Tensor y = make_tensor(x.device(), x.shape().with(-1, outputs));
  launch(x.device(), kernels::MatMul{samples, outputs, features, rows_of(x), rows_of(weight).transposed(),
                                     data_of(y), false, data_of(bias), with_relu, true});

  auto backward = [=, x = x.detach(), weight = weight.detach(), y = with_relu ? y.detach() : Tensor{}](
                      const Tensor& result_gradient, Gradients& inputs) {
    const Tensor dy = before_relu(y, result_gradient);
    add_product(inputs, 0, dy.device(), {samples, features, outputs, rows_of(dy), rows_of(weight)});
    add_product(inputs, 1, dy.device(), {outputs, features, samples, rows_of(dy).transposed(), rows_of(x)});
    inputs.write(2, [&](float* dbias) {
      launch(dy.device(), kernels::Sum{{1, samples, outputs}, 1, data_of(dy), dbias});
    });
  };
  return record(y, {x, weight, bias}, std::move(backward));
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
  return affine(x, weight, bias, false);
}
Tensor linear_relu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return affine(x, weight, bias, true);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  require_axes("matmul", a, 2, "the left matrix", "[m, k]");
  require_axes("matmul", b, 2, "the right matrix", "[k, n]");
  const Index m = a.shape()[0];
  const Index k = a.shape()[1];
  const Index n = b.shape()[1];
  if (b.shape()[0] != k)
    fail("matmul: shapes {} and {} cannot be multiplied", to_string(a.shape()), to_string(b.shape()));
  require_same_device("matmul", a, b);
  const Tensor c = make_tensor(a.device(), {m, n});
  launch(a.device(), kernels::MatMul{m, n, k, rows_of(a), rows_of(b), data_of(c)});
  return record(c, {a, b}, [m, n, k, a = a.detach(), b = b.detach()](const Tensor& dc, Gradients& inputs) {
    add_product(inputs, 0, dc.device(), {m, k, n, rows_of(dc), rows_of(b).transposed()});
    add_product(inputs, 1, dc.device(), {k, n, m, rows_of(a).transposed(), rows_of(dc)});
  });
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
