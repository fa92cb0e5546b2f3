#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <gradwire/shape.hpp>

#include "base/fail.hpp"
#include "tensor/checks.hpp"

namespace gradwire {

Shape::Shape(std::span<const std::int64_t> extents) : axes_(static_cast<int>(extents.size())) {
  if (extents.size() > extents_.size())
    fail("a tensor has at most {} axes, not {}", max_axes, extents.size());
  std::ranges::copy(extents, extents_.begin());
}

std::int64_t Shape::operator[](int axis) const { return extents_[resolve_axis("shape", *this, axis)]; }

std::int64_t Shape::elements() const {
  constexpr std::int64_t limit = std::int64_t{1} << 48U;
  // Zeros are left out, so that no product of any of the extents can overflow either.
  std::int64_t product = 1;
  for (const std::int64_t extent : *this) {
    if (extent < 0) fail("the shape {} has a negative extent", to_string(*this));
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(extent, 1), &product) || product > limit) {
      fail("the shape {} has more than 2^48 elements", to_string(*this));
    }
  }
  return std::find(begin(), end(), 0) == end() ? product : 0;
}

Shape Shape::with(int axis, std::int64_t extent) const {
  Shape changed = *this;
  changed.extents_[resolve_axis("shape", *this, axis)] = extent;
  return changed;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

}  // namespace gradwire
