#include <limits>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// Around each vector width, and large enough to be split among threads.
std::vector<Shape> shapes() {
  return {{},   {0},  {3, 0, 2}, {1},  {3},  {7},          {8},        {9},
          {15}, {16}, {17},      {63}, {65}, {2, 3, 4, 5}, {3, 33'335}};
}

/// Every way to keep or collapse each axis of `shape`, and to leave out leading ones.
std::vector<Shape> broadcasting_to(const Shape& shape) {
  std::vector<Shape> found;
  for (const std::int64_t* first = shape.begin(); first <= shape.end(); ++first) {
    const Shape tail(std::span{first, shape.end()});
    for (unsigned mask = 0; mask < 1U << tail.axes(); ++mask) {
      Shape& collapsed = found.emplace_back(tail);
      for (int axis = 0; axis < tail.axes(); ++axis) {
        if ((mask >> axis & 1U) != 0) collapsed = collapsed.with(axis, 1);
      }
    }
  }
  return found;
}

std::vector<Op> arithmetic() {
  return {OP(x[0] + x[1]), OP(x[0] - x[1]),         OP(x[0] * x[1]),
          OP(x[0] / x[1]), OP(maximum(x[0], x[1])), OP(minimum(x[0], x[1]))};
}

std::vector<Op> comparisons() {
  return {OP(x[0] < x[1]), OP(x[0] <= x[1]), OP(x[0] > x[1]), OP(x[0] >= x[1]), OP(equal(x[0], x[1]))};
}

TEST_CASE("functions of one tensor") {
  for (const Shape& shape : shapes()) {
    for (const Op& op : {OP(-x[0]), OP(abs(x[0])), OP(exp(x[0])), OP(square(x[0])), OP(pow(x[0], 3)),
                         OP(clamp(x[0], -0.5F, 1)), OP(relu(x[0])), OP(leaky_relu(x[0])), OP(sigmoid(x[0])),
                         OP(tanh(x[0])), OP(gelu(x[0])), OP(gelu(x[0], GeluForm::tanh))}) {
      check(op, {any(shape, -3, 3)});
    }
    for (const Op& op : {OP(log(x[0])), OP(sqrt(x[0])), OP(pow(x[0], -1.5F))}) check(op, {positive(shape)});
  }
}

TEST_CASE("functions keep their relative accuracy far from one") {
  for (const float at : {1e-30F, 1e-6F, 1e-2F, 1e6F, 1e30F}) {
    for (const Op& op : {OP(log(x[0])), OP(sqrt(x[0])), OP(pow(x[0], 0.75F))})
      check(op, {any({50}, at, 2 * at)});
  }
  for (const float at : {-80.F, -20.F, 20.F, 80.F}) check(OP(exp(x[0])), {any({50}, at, at + 1)});
  for (const float at : {1e-20F, 1e-4F, 0.1F}) check(OP(tanh(x[0])), {any({50}, -at, at)});
  check(OP(sigmoid(x[0])), {any({50}, -41, -40)});
  for (const float at : {-1e4F, -5.F, 1e-20F, 5.F, 1e4F}) {
    for (const Op& op : {OP(gelu(x[0])), OP(gelu(x[0], GeluForm::tanh))})
      check(op, {any({50}, at, 1.1F * at)});
  }
}

TEST_CASE("gradients at kinks and ties are PyTorch's", "[sanitize]") {
  for (const Op& op : {OP(abs(x[0])), OP(relu(x[0])), OP(leaky_relu(x[0], 0.25F)), OP(leaky_relu(x[0], -2)),
                       OP(clamp(x[0], -1, 1)), OP(clamp(x[0], 0, 0)), OP(pow(x[0], 0)), OP(pow(x[0], 1)),
                       OP(pow(x[0], 2))}) {
    check(op, {ties({50})});
  }
  for (const Op& op : {OP(maximum(x[0], x[1])), OP(minimum(x[0], x[1]))}) check(op, {ties({50}), ties({50})});
}

TEST_CASE("arithmetic and comparisons of equal shapes") {
  for (const Shape& shape : shapes()) {
    for (const Op& op : arithmetic()) check(op, {any(shape, -3, 3), positive(shape)});
    for (const Op& op : comparisons()) check(op, {ties(shape), ties(shape)});
  }
}

TEST_CASE("every broadcasting pattern") {
  for (const Shape& a : broadcasting_to({2, 3, 17})) {
    for (const Shape& b : broadcasting_to({2, 3, 17})) {
      for (const Op& op : arithmetic()) check(op, {any(a, -3, 3), positive(b)});
      check(OP(x[0] <= x[1]), {ties(a), below(3, b)});
      check(OP(where(x[0], x[1], x[2])), {below(2, a), any(b), any({3, 1})});
      check(OP(where(x[0], x[1], x[2])), {ties({17}), any(a), any(b)});
    }
  }
}

TEST_CASE("broadcasting to pictures, and to large, empty and many-axis tensors") {
  for (const Shape& whole : {Shape{2, 3, 4, 5}, Shape{301, 257}, Shape{2, 0, 3}}) {
    for (const Shape& part : broadcasting_to(whole)) {
      check(OP(x[0] * x[1]), {any(whole), any(part)});
      check(OP(x[0] - x[1]), {any(part), any(whole)});
    }
  }
  check(OP(x[0] * x[1]), {any({2, 1, 2, 1, 2, 1, 2, 1}), any({3, 1, 3, 1, 3, 1, 3})});
  check(OP(where(x[0], x[1], x[2])), {ties({2, 3, 4, 5}), any({2, 3, 4, 5}), any({2, 3, 4, 5})});
}

TEST_CASE("numbers as operands", "[sanitize]") {
  for (const Op& op : {OP(x[0] + 2), OP(2 - x[0]), OP(x[0] * 0.5), OP(3 / x[0]), OP(maximum(x[0], 1)),
                       OP(where(x[0] > 1, x[0], 0))}) {
    check(op, {positive({5, 7})});
  }
}

TEST_CASE("integers of any dtype are compared exactly") {
  for (const DType dtype :
       {DType::int8, DType::uint8, DType::int32, DType::uint32, DType::int64, DType::uint64}) {
    for (const Op& op : comparisons()) check(op, {below(3, {19}, dtype), below(3, {19})});
    check(OP(where(x[0], x[1], 2)), {below(2, {19}, dtype), any({19})});
  }
  const auto scalar = []<class T>(T value) { return Tensor::copy_of<T>({value}, {}); };
  constexpr std::int64_t large = (std::int64_t{1} << 53) - 1;
  CHECK(equal(scalar(large), scalar(large + 1)).item() == 0);
  CHECK((scalar(large) < scalar(large + 1)).item() == 1);
  CHECK((scalar(std::int64_t{-1}) < scalar(std::uint64_t{1})).item() == 1);
  CHECK(equal(scalar(16'777'217), scalar(16'777'216)).item() == 0);
  CHECK((scalar(1) < 1.5).item() == 1);
  CHECK(where(scalar(std::int64_t{1} << 32), 1, 0).item() == 1);
  CHECK_FALSE((Tensor::zeros({2}).set_requires_grad() < 1).requires_grad());
}

TEST_CASE("NaN passes through every function", "[sanitize]") {
  const std::vector<Op> ops{OP(relu(x[0])),       OP(leaky_relu(x[0])), OP(clamp(x[0], -1, 1)),
                            OP(abs(x[0])),        OP(exp(x[0])),        OP(log(x[0])),
                            OP(sqrt(x[0])),       OP(sigmoid(x[0])),    OP(tanh(x[0])),
                            OP(maximum(x[0], 0)), OP(maximum(0, x[0])), OP(minimum(x[0], 0)),
                            OP(minimum(0, x[0]))};
  for (const Op& op : ops) {
    for (const std::size_t position : {0, 17, 34}) {
      CAPTURE(op.text, position);
      Floats values(35, 0.5F);
      values[position] = not_a_number;
      const Floats result = op.actual({Tensor::copy_of(values, {35})}).to_vector();
      CHECK(std::isnan(result[position]));
      CHECK(std::isfinite(result[1]));
    }
  }
}

TEST_CASE("functions reach their limits") {
  const Tensor far = Tensor::copy_of({-infinity, -1e30F, -200.F, 200.F, 1e30F, infinity}, {6});
  CHECK(tanh(far).to_vector() == Floats{-1, -1, -1, 1, 1, 1});
  CHECK(sigmoid(far).to_vector() == Floats{0, 0, 0, 1, 1, 1});
  CHECK(exp(far).to_vector() == Floats{0, 0, 0, infinity, infinity, infinity});
  CHECK(relu(far).to_vector() == Floats{0, 0, 0, 200, 1e30F, infinity});
  CHECK(log(Tensor::copy_of({0.F, 1.F, infinity}, {3})).to_vector() == Floats{-infinity, 0, infinity});
  CHECK(std::isnan(log(Tensor::full({}, -1)).item()));
  CHECK(where(Tensor::full({}, 1), 2, not_a_number).item() == 2);
}

TEST_CASE("cast converts between all dtypes", "[sanitize]") {
  const std::vector<DType> dtypes{DType::int8,  DType::uint8,  DType::int32,   DType::uint32,
                                  DType::int64, DType::uint64, DType::float32, DType::float64};
  const Tensor numbers = Tensor::copy_of<float>({0, 1, 100, 127}, {2, 2});
  for (const DType from : dtypes) {
    for (const DType to : dtypes) {
      const Tensor result = cast(cast(numbers, from), to);
      CHECK(result.dtype() == to);
      CHECK(cast(result, DType::float32).to_vector() == numbers.to_vector());
    }
  }
  CHECK(cast(Tensor::copy_of({-1.9F, -0.5F, 2.9F}, {3}), DType::int32).to_vector<int>() ==
        std::vector{-1, 0, 2});
  const std::int64_t odd = (std::int64_t{1} << 60) + 1;
  CHECK(cast(Tensor::copy_of({odd}, {}), DType::uint64).to_vector<std::uint64_t>()[0] == odd);
  const Tensor picture = draw(ties({2, 3, 4, 5}));
  CHECK(cast(channels_last(picture), DType::int32).to_vector<int>() ==
        cast(picture, DType::int32).to_vector<int>());
}

}  // namespace
}  // namespace gradwire
