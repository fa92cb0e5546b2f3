#include <gradwire/context.hpp>

#include "support/catch.hpp"
#include "tensor/check.hpp"

namespace gradwire {
namespace {

void check_attention(std::int64_t batch, std::int64_t length, int heads, std::int64_t depth, float size = 1) {
  check(OP(causal_attention(x[0], heads)), {any({batch, length, 3 * heads * depth}, -size, size)});
}

TEST_CASE("causal attention around the sizes of vectors and tiles") {
  for (const int length : {0, 1, 2, 7, 16, 17, 31, 32, 33, 65}) check_attention(2, length, 2, 8);
  for (const int depth : {1, 5, 16, 24, 64, 80, 130}) check_attention(1, 19, 3, depth);
  check_attention(0, 4, 2, 8);
  check_attention(1, 131, 1, 64);
  check_attention(3, 70, 2, 4);
}

TEST_CASE("causal attention with scores that would overflow an exponential") {
  check_attention(1, 40, 2, 4, 12);
  const std::vector<float> y = causal_attention(Tensor::full({1, 40, 12}, 100), 1).to_vector();
  for (const float value : y) REQUIRE(value == Approx(100));
}

TEST_CASE("no position sees a later one") {
  const Tensor qkv = draw(any({2, 70, 48}));
  for (const std::int64_t seen : {1, 16, 33, 69}) {
    const Tensor other_future = cat({slice(qkv, 1, 0, seen), draw(any({2, 70 - seen, 48}, -50, 50), 1)}, 1);
    CHECK(slice(causal_attention(other_future, 2), 1, 0, seen).to_vector() ==
          slice(causal_attention(qkv, 2), 1, 0, seen).to_vector());
  }
}

TEST_CASE("attention drops the weights that dropout would, and only in training") {
  const Shape input{2, GENERATE(5, 37), 3 * 2 * 8};
  const float probability = GENERATE(0.3F, 1.0F);
  const auto attend = [=](const Tensors& x) {
    set_seed(5);
    return causal_attention(x[0], 2, {.dropout = probability});
  };
  check({"attention outside training", attend, [](const Arrays& x) { return causal_attention(x[0], 2); }},
        {any(input)});

  const TrainingMode training;
  set_seed(5);
  const Shape weights{2, 2, input[1], input[1]};
  const std::vector<float> factors = dropout(Tensor::full(weights, 1), probability).to_vector();
  const auto expected = [&](const Arrays& x) {
    return causal_attention(x[0], 2, {weights, {factors.begin(), factors.end()}});
  };
  check({"attention with dropout", attend, expected}, {any(input)});
}

}  // namespace
}  // namespace gradwire
