// The edges of the GPU's kernels: packs of four, teams of threads, blocks that share a sum, grids that wrap.
// The suites' cases with the tag [sanitize] are few enough for compute-sanitizer, and reach every family.
// Those with [bulk_stores] as well have results of tensor cores, whose stores its initcheck does not see.

#include <algorithm>
#include <limits>
#include <numeric>

#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

/// With no input unaligned, with each alone, and with all.
void check_alignments(const Op& op, const std::vector<Input>& inputs) {
  const auto check_with = [&](unsigned mask) {
    Tensors tensors;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor x = draw(inputs[i], i);
      tensors.push_back((mask >> i & 1U) != 0 ? unaligned(x) : x);
    }
    CAPTURE(mask);
    check_on(op, tensors);
  };
  check_with(0);
  for (std::size_t i = 0; i < inputs.size(); ++i) check_with(1U << i);
  if (inputs.size() > 1) check_with(~0U);
}

TEST_CASE("element-wise ops need no alignment or padding", "[sanitize]") {
  for (const Shape& shape : {Shape{2}, Shape{3, 21}, Shape{3, 8}}) {
    check_alignments(OP(tanh(x[0])), {any(shape)});
    check_alignments(OP(x[0] * x[1]), {any(shape), any({shape[-1]})});
    check_alignments(OP(x[0] < x[1]), {ties(shape), ties(shape)});
    check_alignments(OP(x[0] <= x[1]), {below(3, shape, DType::uint8), below(3, shape)});
  }
  check_alignments(OP(x[0] - x[1]), {any({3, 8}), any({3, 1})});
}

TEST_CASE("moving elements needs no alignment or padding", "[sanitize]") {
  for (const DType dtype : {DType::uint8, DType::float32, DType::int64}) {
    // Rows of whole packs, of which the second starts between two.
    check_alignments(OP(slice(x[0], 1, 0, 8)), {below(100, {3, 10}, dtype)});
    check_alignments(OP(cat(x, 1)), {below(100, {3, 4}, dtype), below(100, {3, 8}, dtype)});
    check_alignments(OP(gather(transpose(x[0]), 0, x[1])), {below(100, {4, 5}, dtype), below(5, {7, 4})});
    CHECK(sum(cast(Tensor::zeros({1027}, dtype), DType::float32)).item() == 0);
  }
}

TEST_CASE("products, convolutions and pools need no alignment or padding", "[sanitize]") {
  check_alignments(OP(linear(x[0], x[1], x[2])), {any({7, 21}), any({19, 21}), any({19})});
  check_alignments(OP(linear(x[0], x[1], x[2])), {any({8, 16}), any({12, 16}), any({12})});
  check_alignments(OP(matmul(x[0], x[1])), {any({7, 21}), any({21, 19})});
  for (const std::int64_t channels : {1, 5, 16}) {
    check_alignments(OP(conv2d(x[0], x[1], x[2], {.padding = 1})),
                     {any({2, channels, 3, 4}), any({16, channels, 3, 3}), any({16})});
  }
  check_alignments(OP(conv2d(x[0], x[1], x[2])), {any({1, 64, 25, 25}), any({4, 64, 3, 3}), any({4})});
  check_alignments(OP(conv2d(x[0], x[1], x[2])), {any({2, 8, 3, 4}), any({5, 8, 1, 1}), any({5})});
  for (const Shape& shape : {Shape{2, 4, 5, 4}, Shape{2, 3, 5, 4}, Shape{3, 4, 1, 1}}) {
    check_alignments(OP(max_pool2d(x[0], 3, {.stride = 2, .padding = 1})), {ties(shape)});
    check_alignments(OP(avg_pool2d(x[0], 3, {.stride = 2, .padding = 1})), {any(shape)});
  }
}

TEST_CASE("reductions by a few threads, a block and several blocks", "[sanitize]") {
  for (const Shape& shape :
       {Shape{70, 13, 1}, Shape{2, 1025, 1}, Shape{2, 16'387, 1}, Shape{2, 150, 35}, Shape{1, 1100, 3}}) {
    check_alignments(OP(sum(x[0], 1)), {any(shape)});
    check_alignments(OP(argmax(x[0], 1)), {any(shape)});
    check(OP(argmax(x[0], 1)), {ties(shape)});
  }
}

TEST_CASE("argmax finds the first NaN in any block") {
  Floats values(40'000, std::numeric_limits<float>::infinity());
  values[39'000] = values[20'001] = std::numeric_limits<float>::quiet_NaN();
  CHECK(argmax(Tensor::copy_of(values, {40'000})).item() == 20'001);
  CHECK(argmax(Tensor::full({40'000}, -std::numeric_limits<float>::infinity())).item() == 0);
}

TEST_CASE("rows for a warp and for a block", "[sanitize]") {
  for (const Shape& shape : {Shape{5, 10}, Shape{2, 1024}, Shape{3, 1025}}) {
    check_alignments(OP(softmax(x[0]) + log_softmax(x[0])), {any(shape, -4, 4)});
    check_alignments(OP(cross_entropy(x[0], x[1])), {any(shape, -4, 4), below(shape[1], {shape[0]})});
  }
}

TEST_CASE("rows as long as a vocabulary, and masked ones") {
  check(OP(cross_entropy(x[0], x[1])), {any({3, 50'257}, -8, 8), below(50'257, {3})});
  Floats logits(5000, -std::numeric_limits<float>::infinity());
  CHECK(std::isnan(softmax(Tensor::copy_of(logits, {5000})).to_vector()[0]));
  logits[4321] = -1e30F;
  const Floats shares = softmax(Tensor::copy_of(logits, {5000})).to_vector();
  CHECK(shares[4321] == 1);
  CHECK(std::ranges::count(shares, 0) == 4999);
}

TEST_CASE("dropout draws the CPU's mask", "[sanitize]") {
  const TrainingMode training;
  const auto dropped = [](const Tensor& x) {
    set_seed(5);
    return dropout(x, 0.3F).to_vector();
  };
  const Tensor x = draw(any({1027}));
  const Floats expected = dropped(x.to(Device::cpu()));
  CHECK((dropped(x) == expected));
  CHECK((dropped(unaligned(x)) == expected));
}

TEST_CASE("more elements, lines and rows than a grid has room for") {
  constexpr std::int64_t lines = 4096 * 256 + 302;
  Floats values(4 * lines);
  std::iota(values.begin(), values.end(), 0.0F);
  const Tensor x = Tensor::copy_of(values, {lines, 4});
  const auto is_each = [](const Tensor& actual, auto expected) {
    return std::ranges::all_of(actual.to_vector(),
                               [&, i = 0.0F](float value) mutable { return value == expected(i++); });
  };
  CHECK(is_each(-x, [](float i) { return -i; }));
  CHECK(is_each(gather(x, 1, Tensor::zeros({lines, 1}, DType::int64)), [](float i) { return 4 * i; }));
  CHECK(is_each(sum(reshape(x, {-1, 8}), 1), [](float i) { return 64 * i + 28; }));
  check(OP(cross_entropy(x[0], x[1], {Reduction::none})), {any({4 * 4096 + 5, 2}), below(2, {4 * 4096 + 5})});
}

TEST_CASE("more long rows than a grid has room for") {
  constexpr std::int64_t rows = 4096 + 64;
  const Tensor logits = draw(any({rows, 1}, -9, 9)) + Tensor::zeros({1025});
  const Floats losses =
      cross_entropy(logits, Tensor::zeros({rows}, DType::int64), {Reduction::none}).to_vector();
  CHECK(std::ranges::all_of(losses, [](float loss) { return loss == Approx(std::log(1025)); }));
}

TEST_CASE("TF32 stays within its precision", "[sanitize][bulk_stores]") {
  const AllowTf32 allowed;
  check(OP(linear(x[0], x[1], x[2])), {any({64, 72}), any({40, 72}), any({40})});
  check(OP(conv2d(x[0], x[1], x[2], {.padding = 1})), {any({2, 32, 6, 6}), any({32, 32, 3, 3}), any({32})});
  check(OP(conv2d(x[0], x[1], x[2], {.padding = 1})), {any({2, 32, 12, 12}), any({32, 32, 3, 3}), any({32})});
  check(OP(conv2d(x[0], x[1], x[2], {.stride = 2})), {any({2, 32, 6, 6}), any({32, 32, 1, 1}), any({32})});
}

// Large enough for the libraries to prefer tensor cores, which would cut the last bit off.
TEST_CASE("without TF32, products and convolutions keep every bit") {
  constexpr float odd = 1 + 0x1p-12F;
  const Tensor product = matmul(Tensor::full({128, 256}, odd), Tensor::full({256, 128}, 1));
  CHECK(mean(product).item() == Approx(256 * odd).epsilon(1e-5));
  for (const std::int64_t side : {10, 26}) {
    const Tensor images = conv2d(Tensor::full({2, 64, side, side}, odd), Tensor::full({64, 64, 3, 3}, 1));
    CHECK(mean(images).item() == Approx(576 * odd).epsilon(1e-5));
  }
}

}  // namespace
}  // namespace gradwire
