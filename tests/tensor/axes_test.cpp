// Ops that work along an axis: reductions, softmax, and those that move elements.

#include <limits>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

/// Calls `body` for each axis of each shape, half of them counted from the end.
void for_each_axis(const std::vector<Shape>& shapes, const std::function<void(const Shape&, int)>& body) {
  bool from_end = false;
  for (const Shape& shape : shapes) {
    for (int axis = 0; axis < shape.axes(); ++axis, from_end = !from_end) {
      CAPTURE(axis, from_end);
      body(shape, from_end ? axis - shape.axes() : axis);
    }
  }
}

std::vector<Shape> shapes() {
  return {{1},       {7}, {16}, {33}, {1, 9}, {17, 1}, {15, 17}, {3, 8, 5}, {2, 3, 4, 5}, {2, 1, 3, 2, 2},
          {257, 301}};
}

TEST_CASE("embeddings, with repeated indices and a tied output layer") {
  for (const std::int64_t width : {0, 1, 17, 64, 200}) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{40}, Shape{3, 211}})
      check(OP(embedding(x[0], x[1])), {below(11, shape), any({11, width})});
  }
  check(OP(embedding(x[0], x[1])), {below(200, {2, 3, 4}, DType::uint8), any({300, 5})});
  check(OP(linear(tanh(embedding(x[0], x[1])), x[1])), {below(7, {2, 9}), any({7, 18})});
}

TEST_CASE("sums and means") {
  for (const Shape& shape : {Shape{}, Shape{0}, Shape{5}, Shape{65}, Shape{2, 3, 4, 5}, Shape{200'003}}) {
    check(OP(sum(x[0])), {any(shape)});
    check(OP(mean(x[0])), {positive(shape)});
  }
  const auto along = [](const Shape& shape, int axis) {
    check(OP(sum(x[0], axis)), {any(shape)});
    check(OP(sum(x[0], axis, KeepAxis::yes)), {any(shape)});
    check(OP(mean(x[0], axis)), {any(shape)});
    check(OP(mean(x[0], axis, KeepAxis::yes)), {positive(shape)});
  };
  for_each_axis(shapes(), along);
  for_each_axis({{0}, {2, 0, 3}, {50'001, 2}}, along);
}

TEST_CASE("a long sum does not drift") {
  const Tensor tenths = Tensor::full({1 << 22}, 0.1F);
  CHECK(mean(tenths).item() == Approx(0.1).epsilon(1e-5));
  CHECK(mean(mean(reshape(tenths, {-1, 2}), 0)).item() == Approx(0.1).epsilon(1e-5));
}

TEST_CASE("argmax finds the first largest") {
  for_each_axis(shapes(), [](const Shape& shape, int axis) {
    check(OP(argmax(x[0], axis)), {any(shape, -2, -1)});
    check(OP(argmax(x[0], axis, KeepAxis::yes)), {ties(shape)});
  });
  check(OP(argmax(x[0])), {any({0, 4})});
  CHECK(argmax(Tensor::zeros({2})).dtype() == DType::int64);
  CHECK(argmax(Tensor::copy_of({1.F, std::numeric_limits<float>::quiet_NaN(), 2.F}, {3})).item() == 1);
}

TEST_CASE("softmax") {
  for_each_axis(shapes(), [](const Shape& shape, int axis) {
    check(OP(softmax(x[0], axis)), {any(shape, -4, 4)});
    check(OP(log_softmax(x[0], axis)), {any(shape, -4, 4)});
  });
  for (const Op& op : {OP(softmax(x[0])), OP(log_softmax(x[0]))}) {
    check(op, {any({0, 4})});
    check(op, {any({4, 9}, 1000, 1004)});
    check(op, {any({4, 9}, -1004, -1000)});
  }
  constexpr float masked = -std::numeric_limits<float>::infinity();
  CHECK(softmax(Tensor::copy_of({masked, 1e30F, -1e30F}, {3})).to_vector() == std::vector<float>{0, 1, 0});
}

TEST_CASE("reshape and flatten") {
  for (const Op& op :
       {OP(reshape(x[0], {6, -1})), OP(reshape(x[0], {5, 4, 3, 2})), OP(reshape(x[0], {-1})),
        OP(flatten(x[0])), OP(flatten(x[0], 0)), OP(flatten(x[0], -2)), OP(flatten(x[0], 3))}) {
    check(op, {any({2, 3, 4, 5})});
  }
  check(OP(flatten(x[0])), {any({5, 67, 7, 7})});
  check(OP(flatten(x[0])), {any({0, 3, 4})});
  check(OP(reshape(x[0], {})), {any({1, 1})});
  check(OP(reshape(x[0], {-1, 2})), {any({0, 4})});
}

TEST_CASE("transpose") {
  for_each_axis(shapes(), [](const Shape& shape, int axis) {
    for (int other = 0; other < shape.axes(); ++other) check(OP(transpose(x[0], axis, other)), {any(shape)});
  });
  check(OP(transpose(x[0])), {any({2, 0, 3})});
}

TEST_CASE("slice, cat and gather") {
  for_each_axis(shapes(), [](const Shape& shape, int axis) {
    const std::int64_t n = shape[axis];
    check(OP(slice(x[0], axis, n / 3, n - n / 4)), {any(shape)});
    check(OP(slice(x[0], axis, 0, n)), {any(shape)});
    check(OP(slice(x[0], axis, n, n)), {any(shape)});
    check(OP(cat(x, axis)), {any(shape)});
    check(OP(cat(x, axis)), {any(shape.with(axis, 2)), any(shape.with(axis, 0)), any(shape)});
    for (const std::int64_t picks : {std::int64_t{0}, std::int64_t{1}, n + 3}) {
      check(OP(gather(x[0], axis, x[1])), {any(shape), below(n, shape.with(axis, picks))});
    }
  });
}

TEST_CASE("elements of any dtype can be moved") {
  for (const DType dtype : {DType::uint8, DType::int32, DType::int64, DType::float64}) {
    for (const Op& op :
         {OP(reshape(x[0], {-1})), OP(transpose(x[0], 0, 2)), OP(slice(x[0], 0, 1, 2)),
          OP(slice(x[0], 1, 1, 3)), OP(cat(std::vector{x[0], x[0]}, 1)), OP(gather(x[0], 1, x[1]))}) {
      const Tensors inputs{draw(below(100, {2, 3, 5}, dtype)), draw(below(3, {2, 4, 5}, DType::uint8))};
      check_on(op, inputs);
      CHECK(op.actual(inputs).dtype() == dtype);
    }
  }
}

}  // namespace
}  // namespace gradwire
