#include <cmath>
#include <limits>

#include <gradwire/binding/fused_ops.hpp>
#include <gradwire/context.hpp>
#include <gradwire/error.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

std::vector<Shape> batches() {
  return {{5, 1},       {3, 7},       {64, 16},      {65, 17},      {130, 40},
          {2, 1, 3, 4}, {1, 3, 2, 2}, {3, 33, 1, 1}, {3, 64, 5, 5}, {2, 3, 50, 47}};
}

RunningStatistics fresh_statistics(std::int64_t channels) {
  return {Tensor::zeros({channels}), Tensor::full({channels}, 1), Tensor::zeros({}, DType::int64)};
}

reference::Array constant(const Tensor& x) {
  const Floats values = x.to_vector();
  return {x.shape(), {values.begin(), values.end()}};
}

TEST_CASE("layer norm") {
  for (const Shape& shape : {Shape{1}, Shape{0, 4}, Shape{3, 7}, Shape{65, 16}, Shape{2, 9, 17},
                             Shape{2, 3, 4, 33}, Shape{5, 768}, Shape{2, 4099}, Shape{4200, 5}}) {
    const Input vector = any({shape[-1]});
    check(OP(layer_norm(x[0], x[1], x[2])), {any(shape), vector, vector});
  }
  check(OP(layer_norm(x[0])), {any({4, 20})});
  check(OP(layer_norm(x[0], x[1], x[2], 0.5F)), {any({4, 20}), any({20}), any({20})});
  check(OP(x[0] * x[0] + layer_norm(x[0]) * x[0]), {any({4, 20})});
}

TEST_CASE("batch norm by the batch's statistics") {
  const Op op{"batch_norm", [](const Tensors& x) { return batch_norm(x[0], {}, x[1], x[2]); },
              [](const Arrays& x) { return normalise_batch(x[0], x[1], x[2]); }};
  for (const Shape& shape : batches()) check(op, {any(shape), any({shape[1]}), any({shape[1]})});
  check({"batch_norm without weights",
         [](const Tensors& x) { return batch_norm(x[0], {}, {}, {}, {.eps = 0.5F}); },
         [](const Arrays& x) { return normalise_batch(x[0], 1, 0, 0.5); }},
        {any({6, 5})});
}

TEST_CASE("batch norm by running statistics, which it leaves alone") {
  for (const Shape& shape : batches()) {
    const Tensor mean = draw(any({shape[1]}), 7);
    const Tensor variance = draw(positive({shape[1]}), 8);
    const RunningStatistics running{mean.clone(), variance.clone()};
    check(
        {"batch_norm", [&](const Tensors& x) { return batch_norm(x[0], running, x[1], x[2]); },
         [&](const Arrays& x) { return normalise_by(constant(mean), constant(variance), x[0], x[1], x[2]); }},
        {any(shape), any({shape[1]}), any({shape[1]})});
    CHECK(running.mean.to_vector() == mean.to_vector());
    CHECK(running.variance.to_vector() == variance.to_vector());
  }
}

TEST_CASE("batch norm, a residual and a ReLU in one") {
  for (const Shape& shape : batches()) {
    const Input vector = any({shape[1]});
    check({"batch_norm_relu", [](const Tensors& x) { return batch_norm_relu(x[0], {}, x[1], x[2], {}); },
           [](const Arrays& x) { return relu(normalise_batch(x[0], x[1], x[2])); }},
          {any(shape), vector, vector});
    check({"batch_norm_relu with a residual",
           [](const Tensors& x) { return batch_norm_relu(x[0], {}, x[1], x[2], {}, x[3]); },
           [](const Arrays& x) { return relu(normalise_batch(x[0], x[1], x[2]) + x[3]); }},
          {any(shape), vector, vector, any(shape)});
  }
  check({"its input as its residual",
         [](const Tensors& x) { return batch_norm_relu(x[0], {}, {}, {}, {}, x[0]); },
         [](const Arrays& x) { return relu(normalise_batch(x[0]) + x[0]); }},
        {any({2, 5, 3, 3})});
}

TEST_CASE("training moves the running statistics, with the unbiased variance") {
  const RunningStatistics running = fresh_statistics(2);
  const TrainingMode training;
  const Tensor x = Tensor::copy_of<float>({1, 10, 3, 10, 5, 10}, {3, 2});
  batch_norm(x, running, {}, {}, {.momentum = 0.25F});
  CHECK(running.mean.to_vector() == Floats{0.75, 2.5});
  CHECK(running.variance.to_vector() == Floats{1.75, 0.75});
  CHECK(running.batches.item() == 1);

  const Floats single = batch_norm(slice(x, 0, 0, 1), running, {}, {}, {.eps = 0.25F}).to_vector();
  CHECK(single[0] == Approx(0.25 / std::sqrt(2)));
  CHECK(single[1] == Approx(7.5));
  CHECK_THROWS_AS(batch_norm(slice(x, 0, 0, 1), {}), InvalidArgument);
  CHECK(batch_norm(slice(x, 0, 0, 0), running).shape() == Shape{0, 2});
  CHECK(running.variance.to_vector() == Floats{1.75, 0.75});
  CHECK(running.batches.item() == 1);
}

TEST_CASE("norms keep a small variance beside a large mean") {
  const Tensor noise = draw(ties({900, 3})) / 4;
  const auto check_close = [](const Tensor& a, const Tensor& b) {
    for (const float difference : (a - b).to_vector()) REQUIRE(std::abs(difference) < 0.01F);
  };
  check_close(batch_norm(noise + 4096, {}), batch_norm(noise, {}));
  check_close(layer_norm(transpose(noise) + 4096), layer_norm(transpose(noise)));
}

TEST_CASE("a NaN spoils its own channel or row, through a ReLU too") {
  const Tensor x = Tensor::copy_of({std::numeric_limits<float>::quiet_NaN(), 1.F, 2.F, 3.F}, {2, 2});
  const auto is_nan = [](const Tensor& y) { return (1 - equal(y, y)).to_vector(); };
  CHECK(is_nan(batch_norm_relu(x, {}, {}, {}, {})) == Floats{1, 0, 1, 0});
  CHECK(is_nan(layer_norm(x)) == Floats{1, 1, 0, 0});
}

}  // namespace
}  // namespace gradwire
