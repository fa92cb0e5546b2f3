#pragma once

#include <bit>
#include <cstdint>

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cuda {

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

/// A GPU has no instruction that divides. For dividends below 2^31 one 32-bit multiplication does it
/// (Granlund and Montgomery, 1994), so the same kernel is fast for most arrays and right for all.
class Divisor {
 public:
  struct Result {
    Index quotient;
    Index remainder;
  };

  Divisor() = default;
  explicit Divisor(Index value) : value_(value) {
    if (value < 1 || value >= limit) return;  // every short quotient is zero
    const auto divisor = static_cast<std::uint64_t>(value);
    shift_ = 31 + static_cast<std::uint32_t>(std::bit_width(divisor - 1));
    factor_ = static_cast<std::uint32_t>(((std::uint64_t{1} << shift_) + divisor - 1) / divisor);
  }

  [[nodiscard]] constexpr Index value() const { return value_; }

  [[nodiscard]] constexpr Result divide(Index dividend) const {
    if (dividend >= limit) return {dividend / value_, dividend % value_};
    const auto narrow = static_cast<std::uint32_t>(dividend);
    const auto quotient = static_cast<std::uint32_t>(std::uint64_t{narrow} * factor_ >> shift_);
    return {quotient, narrow - quotient * static_cast<std::uint32_t>(value_)};
  }

 private:
  static constexpr Index limit = Index{1} << 31U;

  Index value_ = 0;
  std::uint32_t factor_ = 0;
  std::uint32_t shift_ = 0;
};

struct Pixel {
  Index image;
  Index row;
  Index column;
};

/// Finds a pixel from its number in a batch of images.
struct Pixels {
  Pixels(Index rows, Index columns) : height(rows), width(columns) {}

  [[nodiscard]] constexpr Pixel operator[](Index number) const {
    const auto [line, column] = width.divide(number);
    const auto [image, row] = height.divide(line);
    return {image, row, column};
  }

  Divisor height;
  Divisor width;
};

}  // namespace gradwire::kernels::cuda
