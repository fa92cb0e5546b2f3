#pragma once

// What ops require of their arguments' values, as data, so that a GPU can check it without the host waiting.

#include <cstdint>
#include <limits>
#include <type_traits>

#include <gradwire/dtype.hpp>

namespace gradwire::kernels {

struct Requirement {
  /// Decides how an objection is worded.
  enum class Kind : std::uint8_t { label, index, probability, fits };

  /// Whole numbers from 0 to `limit`, exclusive.
  static Requirement below(const char* op, Kind kind, std::int64_t limit) {
    if (limit == 0) return {op, kind, 0, 0, 1, 0};
    return {op, kind, -1, static_cast<double>(limit), 0, static_cast<std::uint64_t>(limit - 1)};
  }

  /// Mixtures of probabilities come out a rounding error above 1.
  static Requirement probability(const char* op) { return {op, Kind::probability, -1e-5, 1 + 1e-5, 0, 1}; }

  /// Numbers whose whole part an `Integer` holds.
  template <class Integer>
  static Requirement fits(const char* op) {
    using Limits = std::numeric_limits<Integer>;
    // Beside -2^63, doubles are 2048 apart.
    const double below_least = static_cast<double>(Limits::min()) - (Limits::digits == 63 ? 2048 : 1);
    return {op,
            Kind::fits,
            below_least,
            static_cast<double>(Limits::max()) + 1,
            Limits::min(),
            Limits::max(),
            dtype_of<Integer>};
  }

  /// A NaN passes for a probability: it makes the loss NaN, and such a step is skipped.
  template <class T>
  [[nodiscard]] constexpr bool admits(T value) const {
    if constexpr (std::is_floating_point_v<T>) {
      return kind == Kind::probability ? !(value <= above || value >= under) : value > above && value < under;
    } else if constexpr (std::is_signed_v<T>) {
      return (value >= least && (value < 0 || static_cast<std::uint64_t>(value) <= most)) ||
             (has_exception && value == exception);
    } else {
      return (least <= 0 || value >= static_cast<std::uint64_t>(least)) && value <= most;
    }
  }

  /// The op's name, for the message. Only the host follows the pointer, which is to a literal.
  const char* op;
  Kind kind;
  /// The bounds for floats, both exclusive, and for integers, both inclusive.
  double above;
  double under;
  std::int64_t least;
  std::uint64_t most;
  /// What the values must fit.
  DType target = DType::int64;
  /// A signed integer that passes all the same.
  bool has_exception = false;
  std::int64_t exception = 0;
};

/// All zeros until it is filed.
struct Objection {
  std::uint32_t filed;
  DType dtype;
  /// The element, in its first bytes.
  std::uint64_t bits;
  Requirement requirement;
};

}  // namespace gradwire::kernels
