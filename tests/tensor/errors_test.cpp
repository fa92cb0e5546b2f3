#include "support/errors.hpp"

#include <limits>

#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "support/catch.hpp"

namespace gradwire {
namespace {

Tensor floats(const Shape& shape) { return Tensor::zeros(shape); }
Tensor integers(const Shape& shape) { return Tensor::zeros(shape, DType::int64); }
Tensor label(std::int64_t value, const Shape& shape = {1}) { return Tensor::copy_of({value}, shape); }

void check_refusal(const char* code, const std::string& op, const std::string& detail,
                   const std::function<void()>& call) {
  const std::string message = error_of([&] {
    call();
    synchronize();  // a GPU checks values without the host waiting
  });
  CAPTURE(code, op, detail, message);
  CHECK((message != "no error" && message.starts_with(op) && message.find(detail) != std::string::npos));
}

/// The expression throws InvalidArgument, whose message starts with `op` and holds `detail`.
#define REFUSED(op, detail, ...) check_refusal(#__VA_ARGS__, op, detail, [&] { (void)(__VA_ARGS__); })

TEST_CASE("bad shapes and uses of a tensor") {
  constexpr std::int64_t huge = std::int64_t{1} << 32;
  const std::vector<float> three(3);
  REFUSED("", "8", Shape{1, 1, 1, 1, 1, 1, 1, 1, 1});
  REFUSED("", "axis", Shape{2, 3}[2]);
  REFUSED("", "[2, -1]", floats({2, -1}));
  REFUSED("", "4294967296", floats({huge, huge}));
  REFUSED("", "[2, 2]", Tensor::borrow(three, {2, 2}));
  REFUSED("", "[2]", Tensor::copy_of(three, {2}));
  REFUSED("", "int64", integers({2}).data());
  REFUSED("item", "[2]", floats({2}).item());
  REFUSED("", "", Tensor{}.shape());
  REFUSED("", "", relu(Tensor{}));
  REFUSED("set_requires_grad", "int64", integers({2}).set_requires_grad());
  REFUSED("set_requires_grad", "", (floats({2}).set_requires_grad() * 2).set_requires_grad(false));
  REFUSED("backward", "[2]", (floats({2}).set_requires_grad() * 2).backward());
  REFUSED("backward", "", sum(floats({2})).backward());
  REFUSED("set_threads", "-1", set_threads(-1));
}

TEST_CASE("bad arguments of element-wise ops") {
  REFUSED("add", "[2, 3]", floats({2, 3}) + floats({2}));
  REFUSED("multiply", "[0]", floats({3}) * floats({0}));
  REFUSED("divide", "int64", integers({3}) / 2);
  REFUSED("maximum", "[4]", maximum(floats({3}), floats({4})));
  REFUSED("compare", "[4]", equal(integers({3}), integers({4})));
  REFUSED("where", "[4]", where(floats({4}), floats({3}), 0));
  REFUSED("where", "int64", where(floats({3}), integers({3}), 0));
  REFUSED("exp", "int64", exp(integers({3})));
  REFUSED("relu", "float64", relu(Tensor::zeros({3}, DType::float64)));
  REFUSED("clamp", "", clamp(floats({3}), 1, -1));
  REFUSED("cast", "detach()", cast(floats({2}).set_requires_grad(), DType::float64));
  REFUSED("cast", "256", cast(label(256), DType::uint8));
  REFUSED("cast", "-1", cast(label(-1), DType::uint64));
  REFUSED("cast", "int32", cast(Tensor::full({}, 2147483648.F), DType::int32));
  REFUSED("cast", "int64", cast(Tensor::full({}, 0x1p63F), DType::int64));
  REFUSED("cast", "nan", cast(Tensor::full({}, std::numeric_limits<float>::quiet_NaN()), DType::int64));
  REFUSED("dropout", "1.5", dropout(floats({3}), 1.5F));
  REFUSED("dropout", "nan", dropout(floats({3}), std::numeric_limits<float>::quiet_NaN()));
}

TEST_CASE("bad arguments of norms, embeddings and attention") {
  const Tensor x = floats({2, 3});
  REFUSED("layer_norm", "the weight must be [3]", layer_norm(x, floats({2})));
  REFUSED("layer_norm", "the bias must be [3]", layer_norm(x, {}, floats({1, 3})));
  REFUSED("layer_norm", "[2, 0]", layer_norm(floats({2, 0})));
  REFUSED("layer_norm", "eps", layer_norm(x, {}, {}, -1));
  REFUSED("batch_norm", "[2, 3, 4]", batch_norm(floats({2, 3, 4}), {}));
  REFUSED("batch_norm", "running variance must be [3]", batch_norm(x, {floats({3}), floats({2})}));
  REFUSED("batch_norm", "neither", batch_norm(x, {floats({3})}));
  REFUSED("batch_norm", "int64", batch_norm(x, {floats({3}), floats({3}), floats({})}));
  REFUSED("batch_norm", "momentum", batch_norm(x, {}, {}, {}, {.momentum = 2}));
  REFUSED("embedding", "index 2", embedding(label(2), x));
  REFUSED("embedding", "index -1", embedding(label(-1), x));
  REFUSED("embedding", "float32", embedding(x, x));
  REFUSED("embedding", "[rows, width]", embedding(label(0), floats({3})));
  REFUSED("causal_attention", "[batch, length", causal_attention(x, 1));
  REFUSED("causal_attention", "3 heads", causal_attention(floats({1, 2, 12}), 3));
  REFUSED("causal_attention", "0 heads", causal_attention(floats({1, 2, 12}), 0));
  REFUSED("causal_attention", "1.5", causal_attention(floats({1, 2, 12}), 2, {.dropout = 1.5F}));
  REFUSED("cross_entropy", "label -1", cross_entropy(floats({1, 3}), label(-1), {.ignore_index = -100}));
  REFUSED("cross_entropy", "ignore_index", cross_entropy(x, x, {.ignore_index = 0}));
  REFUSED("mse_loss", "ignore_index", mse_loss(x, x, {.ignore_index = 0}));
}

TEST_CASE("bad axes and positions") {
  const Tensor x = floats({2, 3});
  REFUSED("sum", "2", sum(x, 2));
  REFUSED("sum", "int64", sum(integers({2})));
  REFUSED("mean", "-3", mean(x, -3));
  REFUSED("argmax", "[2, 0]", argmax(floats({2, 0})));
  REFUSED("softmax", "5", softmax(x, 5));
  REFUSED("log_softmax", "int64", log_softmax(integers({2})));
  REFUSED("reshape", "[2, 3]", reshape(x, {5}));
  REFUSED("reshape", "[2, 3]", reshape(x, {4, -1}));
  REFUSED("reshape", "[-1, -1]", reshape(x, {-1, -1}));
  REFUSED("reshape", "[-2, -3]", reshape(x, {-2, -3}));
  REFUSED("reshape", "[0, -1]", reshape(floats({0, 3}), {0, -1}));
  REFUSED("flatten", "2", flatten(x, 2));
  REFUSED("transpose", "[3]", transpose(floats({3})));
  REFUSED("slice", "4", slice(x, 1, 0, 4));
  REFUSED("slice", "-1", slice(x, 1, -1, 2));
  REFUSED("slice", "", slice(x, 1, 2, 1));
  REFUSED("cat", "", cat({}));
  REFUSED("cat", "[2, 4]", cat({x, floats({2, 4})}));
  REFUSED("cat", "[3]", cat({x, floats({3})}));
  REFUSED("cat", "int64", cat({x, integers({2, 3})}));
  REFUSED("gather", "float32", gather(x, 1, x));
  REFUSED("gather", "[3, 1]", gather(x, 1, integers({3, 1})));
  REFUSED("gather", "3", gather(floats({3}), 0, label(3)));
  REFUSED("gather", "-1", gather(floats({3}), 0, label(-1)));
}

TEST_CASE("bad products, convolutions and pools") {
  const Tensor x = floats({1, 2, 4, 4});
  const Tensor weight = floats({3, 2, 3, 3});
  REFUSED("matmul", "[4, 5]", matmul(floats({2, 3}), floats({4, 5})));
  REFUSED("pairwise_dots", "[2, 3]", pairwise_dots(floats({2, 3})));
  REFUSED("matmul", "[3]", matmul(floats({2, 3}), floats({3})));
  REFUSED("matmul", "int64", matmul(floats({2, 3}), integers({3, 2})));
  REFUSED("linear", "[3, 5]", linear(floats({2, 3}), floats({3, 5})));
  REFUSED("linear", "[4]", linear(floats({2, 3}), floats({5, 3}), floats({4})));
  REFUSED("linear", "int64", linear(floats({2, 3}), floats({5, 3}), integers({5})));
  REFUSED("linear", "[]", linear(floats({}), floats({5, 1})));
  REFUSED("conv2d", "[2, 4, 4]", conv2d(floats({2, 4, 4}), weight));
  REFUSED("conv2d", "[3, 1, 3, 3]", conv2d(x, floats({3, 1, 3, 3})));
  REFUSED("conv2d", "[2]", conv2d(x, weight, floats({2})));
  REFUSED("conv2d", "int64", conv2d(integers({1, 2, 4, 4}), weight));
  REFUSED("conv2d", "", conv2d(floats({1, 2, 2, 4}), weight, {}, {.stride = 2}));
  REFUSED("conv2d", "", conv2d(x, floats({3, 2, 0, 3})));
  REFUSED("conv2d", "stride", conv2d(x, weight, {}, {.stride = 0}));
  REFUSED("conv2d", "padding", conv2d(x, weight, {}, {.padding = {0, -1}}));
  REFUSED("max_pool2d", "[4, 4]", max_pool2d(floats({4, 4}), 2));
  REFUSED("max_pool2d", "window", max_pool2d(x, 5));
  REFUSED("max_pool2d", "window", max_pool2d(x, 0));
  REFUSED("max_pool2d", "padding", max_pool2d(x, 3, {.padding = 2}));
  REFUSED("max_pool2d", "", max_pool2d(floats({1, 2, 0, 4}), 2, {.padding = 1}));
  REFUSED("avg_pool2d", "stride", avg_pool2d(x, 2, {.stride = -1}));
}

TEST_CASE("bad labels and targets", "[sanitize]") {
  const Tensor logits = floats({1, 3});
  REFUSED("cross_entropy", "label 3", cross_entropy(logits, label(3)));
  REFUSED("cross_entropy", "label -1", cross_entropy(logits, label(-1)));
  REFUSED("cross_entropy", "4294967296", cross_entropy(logits, label(std::int64_t{1} << 32)));
  REFUSED("cross_entropy", "[2]", cross_entropy(logits, integers({2})));
  REFUSED("cross_entropy", "[1, 3]", cross_entropy(logits, integers({1, 3})));
  REFUSED("cross_entropy", "[1]", cross_entropy(logits, floats({1})));
  REFUSED("cross_entropy", "[3]", cross_entropy(floats({3}), integers({3})));
  REFUSED("accuracy", "label 3", accuracy(logits, label(3)));
  REFUSED("accuracy", "[2]", accuracy(logits, integers({2})));
  REFUSED("binary_cross_entropy", "[3]", binary_cross_entropy_with_logits(logits, floats({3})));
  REFUSED("binary_cross_entropy", "2", binary_cross_entropy_with_logits(floats({1}), label(2)));
  REFUSED("mse_loss", "[3, 1]", mse_loss(floats({3, 1}), floats({3})));
  REFUSED("mse_loss", "int64", mse_loss(floats({3}), integers({3})));
}

}  // namespace
}  // namespace gradwire
