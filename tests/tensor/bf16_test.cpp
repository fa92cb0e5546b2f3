// Products in bfloat16. A program of its own, so that it can report itself as skipped.

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include <gradwire/binding/fused_ops.hpp>
#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

struct InBf16 : UseBf16 {
  InBf16() {
    constexpr int skipped = 77;
    if (has_bf16()) return;
    std::puts("skipped: this device has no instructions for bfloat16");
    std::exit(skipped);
  }
};

/// Whole numbers this small, and their sums, are exact. So a term that is missing or misplaced shows.
void check_exact(const Op& op, const std::vector<Shape>& shapes) {
  const auto outcome = [&](Precision precision) {
    set_precision(precision);
    Tensors inputs;
    for (const Shape& shape : shapes) inputs.push_back(draw(ties(shape), inputs.size()).set_requires_grad());
    const Tensor y = op.actual(inputs);
    sum(y * draw(ties(y.shape()), 9)).backward();
    std::vector<std::vector<float>> results{y.to_vector()};
    for (const Tensor& input : inputs) results.push_back(input.grad().to_vector());
    return results;
  };
  INFO(op.text << " on " << to_string(shapes[0]) << " " << to_string(shapes[1]));
  const auto expected = outcome(Precision::fp32);
  const bool equal = outcome(Precision::bf16) == expected;
  CHECK(equal);
}

TEST_CASE_METHOD(InBf16, "matrix products") {
  for (const auto& [m, n, k] : {std::array{1, 1, 1},
                                {1, 19, 5},
                                {7, 1, 33},
                                {5, 18, 1},
                                {16, 32, 64},
                                {33, 65, 17},
                                {9, 261, 131},
                                {0, 3, 4},
                                {3, 0, 4},
                                {3, 4, 0}}) {
    const Op affine{"matmul_add", [](const Tensors& x) { return matmul_add(x[0], x[1], x[2]); },
                    [](const Arrays& x) { return matmul(x[0], x[1]) + x[2]; }};
    check(OP(linear(x[0], x[1], x[2])), {any({m, k}), any({n, k}), any({n})});
    check(OP(matmul(x[0], x[1])), {any({m, k}), any({k, n})});
    check(affine, {any({m, k}), any({k, n}), any({n})});
    check_exact(affine, {{m, k}, {k, n}, {n}});
    check_exact({"linear_relu", [](const Tensors& x) { return linear_relu(x[0], x[1], x[2]); }},
                {{2, m, k}, {n, k}, {n}});
  }
  check_exact(OP(matmul(x[0], x[1]) + matmul(x[1], x[0])), {{19, 19}, {19, 19}});
}

TEST_CASE_METHOD(InBf16, "convolutions") {
  struct Case {
    Shape input;
    std::int64_t outputs;
    int window;
    ConvOptions options;
  };
  for (const Case& one : {Case{{2, 3, 17, 16}, 16, 7, {2, 3}}, Case{{2, 16, 5, 6}, 32, 3, {1, 1}},
                          Case{{3, 32, 6, 6}, 16, 3, {2, 1}}, Case{{2, 32, 5, 4}, 64, 1, {2, 0}},
                          Case{{2, 24, 2, 2}, 16, 1, {}}, Case{{1, 5, 7, 4}, 7, 2, {{3, 1}, {0, 2}}},
                          Case{{3, 64, 1, 1}, 32, 3, {1, 1}}, Case{{2, 1, 8, 8}, 16, 3, {1, 1}},
                          Case{{0, 16, 4, 4}, 16, 3, {}}}) {
    const ConvOptions options = one.options;
    const std::vector<Shape> shapes{
        one.input, {one.outputs, one.input[1], one.window, one.window}, {one.outputs}};
    check(OP(conv2d(x[0], x[1], x[2], options)), {any(shapes[0]), any(shapes[1]), any(shapes[2])});
    check_exact(OP(conv2d(x[0], x[1], x[2], options)), shapes);
    check_exact({"conv2d_relu", [=](const Tensors& x) { return conv2d_relu(x[0], x[1], x[2], options); }},
                shapes);
  }
  for (const int outputs : {3, 21, 22})
    check_exact(OP(conv2d(x[0], x[1])), {{1, 32, 9, 10}, {outputs, 32, 1, 1}});
  for (const int stride : {1, 2}) {
    check_exact({"conv2d_relu_pool",
                 [=](const Tensors& x) {
                   return conv2d_relu_pool(x[0], x[1], x[2], {stride, 1});
                 }},
                {{2, 16, 8, 8}, {16, 16, 3, 3}, {16}});
  }
}

TEST_CASE_METHOD(InBf16, "attention") {
  for (const int length : {5, 70}) check(OP(causal_attention(x[0], 2)), {any({1, length, 3 * 2 * 64})});
}

TEST_CASE_METHOD(InBf16, "factors are rounded to nearest even, and sums are not") {
  const Tensor ones = Tensor::full({16, 16}, 1);
  const auto through = [&](float value) {
    return matmul(Tensor::full({16, 16}, value), ones).to_vector()[0] / 16;
  };
  CHECK(through(1 + 0x1p-8F) == 1);
  CHECK(through(1 + 0x3p-8F) == 1 + 0x1p-6F);
  CHECK(through(1 + 0x1p-8F + 0x1p-20F) == 1 + 0x1p-7F);
  CHECK(std::isnan(through(std::numeric_limits<float>::quiet_NaN())));
  CHECK(linear(ones, ones, Tensor::full({16}, 0x1p-10F)).to_vector()[0] == 16 + 0x1p-10F);

  const Tensor filters = Tensor::full({16, 16, 1, 1}, 1 + 0x1p-9F);
  CHECK(conv2d(Tensor::full({1, 16, 4, 4}, 1 + 0x1p-9F), filters).to_vector()[0] == 16);
}

}  // namespace
}  // namespace gradwire
