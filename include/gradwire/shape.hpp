#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include <gradwire/export.hpp>

namespace gradwire {

/// A tensor's extent along each axis, outermost first. A scalar has no axes.
class GRADWIRE_API Shape {
 public:
  /// More are an error.
  static constexpr int max_axes = 8;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents) : Shape(std::span{extents.begin(), extents.size()}) {}
  explicit Shape(std::span<const std::int64_t> extents);

  /// The number of axes.
  [[nodiscard]] int axes() const { return axes_; }

  /// The extent along an axis. Here and in every op, axis -1 is the last.
  [[nodiscard]] std::int64_t operator[](int axis) const;

  /// The product of the extents. Throws if one is negative or if the product exceeds 2^48.
  [[nodiscard]] std::int64_t elements() const;

  /// This shape with another extent along one axis.
  [[nodiscard]] Shape with(int axis, std::int64_t extent) const;

  /// The extents as a range.
  [[nodiscard]] const std::int64_t* begin() const { return extents_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return extents_.data() + axes_; }

  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, max_axes> extents_{};
  int axes_ = 0;
};

/// "[64, 1, 28, 28]".
GRADWIRE_API std::string to_string(const Shape& shape);

}  // namespace gradwire
