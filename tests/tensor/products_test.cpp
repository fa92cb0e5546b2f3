// Matrix products, convolutions and pooling. The shapes aim at each kernel's edges.

#include <algorithm>
#include <array>
#include <limits>

#include <gradwire/binding/fused_ops.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"
#include "tensor/random.hpp"

namespace gradwire {
namespace {

/// Seeded choices, which reach more combinations of edges than a quick grid could.
class Dice {
 public:
  int among(std::initializer_list<int> choices) { return choices.begin()[next() % choices.size()]; }
  int from(int low, int high) { return low + static_cast<int>(next() % (high - low + 1)); }

 private:
  std::uint64_t next() { return random_word(1, rolls_++); }
  std::uint64_t rolls_ = 0;
};

void check_products(std::int64_t m, std::int64_t n, std::int64_t k) {
  check(OP(linear(x[0], x[1], x[2])), {any({m, k}), any({n, k}), any({n})});
  check(OP(matmul(x[0], x[1])), {any({m, k}), any({k, n})});
}

TEST_CASE("matrix products around the sizes of register tiles") {
  for (int size = 1; size <= 33; ++size) {
    check_products(size, 19, 5);
    check_products(5, size, 19);
    check_products(19, 5, size);
  }
  Dice dice;
  const auto size = [&] { return dice.among({1, 2, 6, 7, 8, 12, 16, 17, 31, 32, 48, 49, 63, 64, 65, 96}); };
  for (int i = 0; i < 60; ++i) {
    const std::array sizes{size(), size(), size()};
    check_products(sizes[0], sizes[1], sizes[2]);
  }
}

TEST_CASE("matrix products beyond the sizes of cache blocks") {
  for (const std::array<int, 3>& sizes :
       {std::array{1, 1, 4099}, {13, 35, 1031}, {64, 10, 1024}, {9, 261, 387}, {129, 131, 261}}) {
    // Each size takes each role, since the gradients' products swap them.
    for (int turn = 0; turn < 3; ++turn) {
      check_products(sizes[turn], sizes[(turn + 1) % 3], sizes[(turn + 2) % 3]);
    }
  }
}

TEST_CASE("large linear layers on few samples") {
  for (const std::array sizes : {std::array{16, 131, 2051}, {32, 513, 515}, {48, 257, 1025}}) {
    const auto [m, n, k] = sizes;
    check(OP(linear(x[0], x[1], x[2])), {any({m, k}), any({n, k}), any({n})});
  }
}

TEST_CASE("pairwise dot products around the sizes of vectors and strips") {
  for (const int vectors : {0, 1, 2, 3, 16, 17, 18, 27, 35}) {
    for (const int width : {0, 1, 4, 7, 16, 24, 33})
      check(OP(pairwise_dots(x[0])), {any({2, vectors, width})});
  }
  check(OP(pairwise_dots(x[0])), {any({0, 3, 4})});
  check(OP(pairwise_dots(x[0])), {any({70, 27, 16})});
}

TEST_CASE("matrix products of nothing, without a bias, and with other numbers of axes") {
  check_products(0, 3, 4);
  check_products(3, 0, 4);
  check_products(3, 4, 0);
  for (const Shape& shape : {Shape{7}, Shape{3, 7}, Shape{2, 3, 7}, Shape{2, 3, 4, 7}}) {
    check(OP(linear(x[0], x[1])), {any(shape), any({5, 7})});
    check(OP(linear(x[0], x[1], x[2])), {any(shape), any({5, 7}), any({5})});
  }
  check(OP(linear(flatten(x[0]), x[1], x[2])), {any({5, 16, 3, 3}), any({17, 144}), any({17})});
  check(OP(matmul(x[0], x[0])), {any({19, 19})});
}

TEST_CASE("a weight that is stored as [in, out]") {
  const Op op{"matmul_add", [](const Tensors& x) { return matmul_add(x[0], x[1], x[2]); },
              [](const Arrays& x) { return linear(x[0], transpose(x[1]), x[2]); }};
  check(op, {any({2, 9, 17}), any({17, 33}), any({33})});
  check(op, {Input{{40, 259}, 0, 1.3F, true}, any({259, 301}), any({301})});
}

TEST_CASE("linear layers whose input and gradient are mostly zeros") {
  for (const std::array sizes : {std::array{16, 256, 256}, {67, 259, 301}, {130, 321, 17}, {33, 16, 257}}) {
    const auto [m, n, k] = sizes;
    // The mask makes zeros of two thirds of the gradient, without a kink that rounding could fall across.
    check(OP(linear(relu(x[0]), x[1], x[2]) * x[3]),
          {any({m, k}, -2, 1), any({n, k}), any({n}), Input{{m, n}, 0, 1.5F, true}});
  }
  check(OP(linear(relu(x[0]), x[1])), {any({16, 64}, -2, -1), any({256, 64})});
}

TEST_CASE("a NaN among an input's zeros is not skipped") {
  std::vector<float> values(16 * 64);
  values[64 + 5] = std::numeric_limits<float>::quiet_NaN();
  const Tensor x = Tensor::copy_of(values, {16, 64});
  const std::vector<float> y = linear(x, Tensor::full({256, 64}, 1)).to_vector();
  CHECK(y[255] == 0);
  CHECK(std::isnan(y[256]));
  CHECK(std::isnan(y[511]));
}

void check_convolution(const Shape& input, std::int64_t outputs, Size2d window, const ConvOptions& options) {
  CAPTURE(options.stride.height, options.stride.width, options.padding.height, options.padding.width);
  const Shape weight{outputs, input[1], window.height, window.width};
  check(OP(conv2d(x[0], x[1], x[2], options)), {any(input), any(weight), any({outputs})});
}

TEST_CASE("3x3 convolutions of many channels") {
  Dice dice;
  for (const int inputs : {8, 16, 24, 32, 64}) {
    for (const int outputs : {8, 16, 24, 32, 64}) {
      for (const int padding : {0, 1, 2}) {
        const int least = std::max(1, 3 - 2 * padding);
        check_convolution({dice.from(1, 2), inputs, dice.from(least, least + 4), dice.from(least, least + 5)},
                          outputs, 3, {.padding = padding});
      }
    }
  }
  check_convolution({1, 32, 14, 14}, 64, 3, {.padding = 1});
  check_convolution({37, 16, 5, 6}, 16, 3, {.padding = 1});
  check_convolution({1, 16, 33, 31}, 16, 3, {.padding = {0, 2}});
  check_convolution({2, 16, 4, 5}, 32, 3, {.padding = 3});
  check_convolution({1, 144, 3, 4}, 80, 3, {.padding = 1});
  check_convolution({2, 64, 20, 30}, 8, {3, 2}, {.padding = {1, 0}});
}

TEST_CASE("convolutions of few channels") {
  Dice dice;
  for (const int inputs : {1, 2, 3, 4}) {
    for (const int outputs : {1, 5, 8, 16, 24, 32, 48, 64}) {
      for (const int window : {1, 3, 3, 5}) {
        check_convolution({dice.from(1, 4), inputs, dice.from(5, 9), dice.from(5, 18)}, outputs, window,
                          {.padding = dice.from(0, 2)});
      }
    }
  }
  check_convolution({7, 1, 28, 28}, 32, 3, {.padding = 1});
  check_convolution({2, 3, 17, 16}, 16, 7, {.stride = 2, .padding = 3});
  check_convolution({3, 1, 1, 1}, 16, 3, {.padding = 1});
}

TEST_CASE("convolutions of any stride, window, padding and channels") {
  Dice dice;
  for (int i = 0; i < 80; ++i) {
    const Shape input{dice.from(1, 3), dice.among({1, 3, 5, 16, 17}), dice.from(4, 9), dice.from(4, 9)};
    const int outputs = dice.among({1, 7, 16, 33});
    const Size2d window{dice.from(1, 4), dice.from(1, 4)};
    check_convolution(
        input, outputs, window,
        {.stride = {dice.from(1, 3), dice.from(1, 3)}, .padding = {dice.from(0, 2), dice.from(0, 2)}});
  }
}

TEST_CASE("convolutions with more filters than output pixels") {
  check_convolution({5, 150, 2, 2}, 130, 3, {.padding = 1});
  check_convolution({3, 17, 5, 4}, 40, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}});
  check_convolution({4, 33, 3, 3}, 16, 1, {.stride = 2});
}

TEST_CASE("strided 1x1 convolutions of channels that fill no vector") {
  for (const int channels : {2, 6, 17}) check_convolution({1, channels, 12, 10}, 6, 1, {.stride = 2});
}

TEST_CASE("convolutions without a bias, without samples, and in a chain") {
  for (const std::int64_t channels : {1, 5, 16}) {
    check(OP(conv2d(x[0], x[1])), {any({2, channels, 5, 6}), any({16, channels, 3, 3})});
    check_convolution({0, channels, 5, 6}, 16, 3, {});
    check(OP(x[0] + conv2d(tanh(conv2d(x[0], x[1], {}, {.padding = 1}) / 8), x[1], {}, {.padding = 1})),
          {any({2, channels, 5, 6}), any({channels, channels, 3, 3})});
  }
}

TEST_CASE("pooling") {
  Dice dice;
  for (int i = 0; i < 100; ++i) {
    const Shape input{dice.from(0, 4), dice.among({1, 3, 8, 16, 17, 35}), dice.from(4, 9), dice.from(4, 9)};
    const bool usual = i % 4 == 0;
    const Size2d window = usual ? 2 : Size2d{dice.from(1, 4), dice.from(1, 4)};
    PoolOptions options;
    if (!usual) options.padding = {dice.from(0, window.height / 2), dice.from(0, window.width / 2)};
    if (i % 2 == 1) options.stride = {dice.from(1, 3), dice.from(1, 3)};
    CAPTURE(i, window.height, window.width);
    check(OP(max_pool2d(x[0], window, options)), {any(input, -2, -1)});
    check(OP(max_pool2d(x[0], window, options)), {ties(input)});
    check(OP(avg_pool2d(x[0], window, options)), {any(input)});
  }
  for (const int window : {2, 19}) {
    check(OP(max_pool2d(x[0], window)), {any({7, 20, 28, 28})});
    check(OP(avg_pool2d(x[0], window)), {any({7, 20, 28, 28})});
  }
}

TEST_CASE("max pooling passes NaN and minus infinity on") {
  for (const int position : {0, 1, 2, 3}) {
    std::vector<float> values(17 * 4, -std::numeric_limits<float>::infinity());
    values[position] = values[16 * 4 + position] = std::numeric_limits<float>::quiet_NaN();
    const std::vector<float> pooled = max_pool2d(Tensor::copy_of(values, {1, 17, 2, 2}), 2).to_vector();
    CHECK(std::isnan(pooled[0]));
    CHECK(std::isinf(pooled[1]));
    CHECK(std::isnan(pooled[16]));
  }
}

}  // namespace
}  // namespace gradwire
