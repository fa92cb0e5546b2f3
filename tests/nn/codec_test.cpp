// The codes for gradients, against float64.

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "support/catch.hpp"
#include "tensor/impl.hpp"

namespace gradwire::kernels {
namespace {

using Floats = std::vector<float>;

constexpr Index groups = 21;
constexpr Index count = groups * group_size;

/// Each group has another magnitude.
Floats random_floats(unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (int i = 0; i < count; ++i) values[i] = std::ldexp(normal(random), i / group_size * 5 - 50);
  return values;
}

Tensor tensor_of(const Floats& values) { return Tensor::copy_of(values, {std::ssize(values)}); }

/// Room for some arrays of codes, on the tests' device.
struct Coded {
  Coded(Codec codec, Index arrays)
      : codec(codec), bytes(Tensor::zeros({arrays * array_bytes()}, DType::uint8)) {}

  [[nodiscard]] Index array_bytes() const { return groups * static_cast<Index>(group_bytes(codec)); }
  [[nodiscard]] void* array(Index number) const {
    return bytes.data<std::uint8_t>() + number * array_bytes();
  }

  /// Returns the new residual.
  Floats encode(Index number, const Floats& values, const Floats& residual = Floats(count),
                const Encode::Addends& addends = {}) const {
    const Tensor x = tensor_of(values);
    const Tensor before = tensor_of(residual);
    const Tensor after = Tensor::zeros({count});
    launch(bytes.device(),
           Encode{codec, groups, x.data(), {before.data(), after.data(), 4, 0.25F}, addends, array(number)});
    return after.to_vector();
  }

  [[nodiscard]] Floats decode(Index number) const {
    const Tensor y = Tensor::empty({count});
    launch(bytes.device(), Decode{codec, groups, array(number), y.data()});
    return y.to_vector();
  }

  Codec codec;
  Tensor bytes;
};

TEST_CASE("codes are the nearest to the sum, and int8's residual is the rest") {
  const Codec codec = GENERATE(Codec::bf16, Codec::int8);
  const bool is_int8 = codec == Codec::int8;
  const Coded coded(codec, 4);
  for (unsigned addend = 0; addend < 3; ++addend) coded.encode(addend, random_floats(addend));
  const Floats own = random_floats(3);
  const Floats before = random_floats(4);
  const Floats after = coded.encode(3, own, before, {coded.array(0), 3, groups, 1});

  const Floats first = coded.decode(0);
  const Floats third = coded.decode(2);
  const Floats decoded = coded.decode(3);
  std::vector<double> sums(count);
  std::vector<double> largest(groups);
  for (Index i = 0; i < count; ++i) {
    sums[i] = double{own[i]} + (is_int8 ? 4.0 * before[i] : 0) + first[i] + third[i];
    largest[i / group_size] = std::max(largest[i / group_size], std::abs(sums[i]));
  }
  int too_far = 0;
  int lost = 0;
  for (Index i = 0; i < count; ++i) {
    const double rounding = 1e-6 * largest[i / group_size];
    const double half_a_step =
        is_int8 ? largest[i / group_size] / 254 : std::ldexp(1, std::ilogb(sums[i]) - 8);
    too_far += std::abs(decoded[i] - sums[i]) <= half_a_step + rounding ? 0 : 1;
    lost += !is_int8 || std::abs(decoded[i] + 4.0 * after[i] - sums[i]) <= rounding ? 0 : 1;
  }
  CHECK(too_far == 0);
  CHECK(lost == 0);
}

TEST_CASE("int8 codes a group that is not finite or is tiny as zeros, and leaves the others alone") {
  using Limits = std::numeric_limits<float>;
  const float odd = GENERATE(Limits::quiet_NaN(), -Limits::infinity(), Limits::denorm_min(), 0.0F);
  CAPTURE(odd);
  const Coded coded(Codec::int8, 1);
  Floats values = random_floats(0);
  Floats expected_residual = coded.encode(0, values);
  Floats expected = coded.decode(0);
  for (Floats* all : {&expected, &expected_residual})
    std::fill_n(all->begin() + group_size, group_size, 0.0F);

  if (std::isfinite(odd)) std::fill_n(values.begin() + group_size, group_size, 0.0F);
  values[group_size + 77] = odd;
  CHECK((coded.encode(0, values) == expected_residual));
  CHECK((coded.decode(0) == expected));
}

}  // namespace
}  // namespace gradwire::kernels
