#include "simulator/reference.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtype.hpp"

namespace gradwire::simulator {
namespace {

using enum ReduceOp;
__extension__ using WideInteger = __int128;

template <class T>
void store(Bytes& bytes, std::size_t index, T value) {
  std::memcpy(bytes.data() + index * sizeof(T), &value, sizeof(T));
}

template <class T>
void draw_integers(Sample& sample, std::size_t index, ReduceOp op, Random& random) {
  const auto ranks = std::ssize(sample.inputs);
  WideInteger result = 0;
  for (Bytes& input : sample.inputs) {
    auto value = static_cast<T>(random.word());
    if (op == product && !random.one_in(8)) value |= 1;  // or most products would be zero
    if (op == average && sizeof(T) == 8) value /= static_cast<T>(ranks);
    store(input, index, value);
    const WideInteger wide = value;  // NOLINT(bugprone-signed-char-misuse)
    result = &input == sample.inputs.data() ? wide
             : op == product ? static_cast<std::uint64_t>(result) * static_cast<std::uint64_t>(wide)
             : op == min     ? std::min(result, wide)
             : op == max     ? std::max(result, wide)
                             : result + wide;
  }
  store(sample.reduced, index, static_cast<T>(op == average ? result / ranks : result));
}

/// The significant bits of a half. Of the other types, few enough to leave room for a sum.
template <class T>
constexpr int drawn_bits = std::is_same_v<T, BFloat16>  ? 8
                           : std::is_same_v<T, Float16> ? 11
                           : sizeof(T) == 4             ? 13
                                                        : 40;

template <class T>
double draw_real(ReduceOp op, std::ptrdiff_t place, Random& random) {
  const double sign = random.one_in(2) ? -1 : 1;
  if (op == product) {
    // Eight of these have more bits than a half, and no more than a float32.
    return sign * (place < 8 ? random.among(std::array{0.875, 1.25, 1.5, 1.75})
                             : random.among(std::array{0.5, 1.0, 2.0}));
  }
  if ((op == min || op == max) && random.one_in(200))
    return random.one_in(2) ? sign * std::numeric_limits<double>::infinity() : std::nan("");
  // Two large float16 already overflow their type.
  const auto size = static_cast<double>(1 + random.below((std::uint64_t{1} << drawn_bits<T>)-1));
  return sign * size * (Half<T> ? random.among(std::array{8.0, 32.0}) : 0.25);
}

// A half's conversion gets a value that it need not round.
template <class T>
T round_to(double value) {
  if constexpr (Half<T>) {
    int exponent = 0;
    const double fraction = std::frexp(static_cast<float>(value), &exponent);
    return T(static_cast<float>(
        std::ldexp(std::nearbyint(fraction * (1 << drawn_bits<T>)), exponent - drawn_bits<T>)));
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
void draw_reals(Sample& sample, std::size_t index, ReduceOp op, Random& random) {
  const auto ranks = std::ssize(sample.inputs);
  double result = 0;
  for (std::ptrdiff_t rank = 0; rank < ranks; ++rank) {
    const double value = draw_real<T>(op, (rank + static_cast<std::ptrdiff_t>(index)) % ranks, random);
    store(sample.inputs[rank], index, T(static_cast<std::conditional_t<Half<T>, float, T>>(value)));
    result = rank == 0 || std::isnan(value) ? value
             : std::isnan(result)           ? result
             : op == product                ? result * value
             : op == min                    ? std::min(result, value)
             : op == max                    ? std::max(result, value)
                                            : result + value;
  }
  store(sample.reduced, index, round_to<T>(op == average ? result / static_cast<double>(ranks) : result));
}

}  // namespace

Sample draw_sample(DType dtype, ReduceOp op, int ranks, std::size_t count, Random& random) {
  Sample sample{.reduced = Bytes(count * size_of(dtype))};
  sample.inputs.assign(ranks, sample.reduced);
  visit_any_dtype(dtype, [&]<class T>() {
    for (std::size_t index = 0; index < count; ++index) {
      if constexpr (std::is_integral_v<T>) {
        draw_integers<T>(sample, index, op, random);
      } else {
        draw_reals<T>(sample, index, op, random);
      }
    }
  });
  return sample;
}

}  // namespace gradwire::simulator
