#pragma once

// The fewest axes that describe up to three strided arrays of one shape. Array 0 is the output.

#include <algorithm>
#include <array>
#include <span>

#include "kernels/kernels.hpp"

namespace gradwire::kernels {

struct Axis {
  Index extent = 1;
  std::array<Index, 3> stride{};

  [[nodiscard]] bool continues_in(const Axis& outer) const {
    return std::equal(stride.begin(), stride.end(), outer.stride.begin(),
                      [&](Index step, Index leap) { return step * extent == leap; });
  }
};

/// In the output's order, innermost first. There is at least one.
struct Axes {
  std::array<Axis, Shape::max_axes> axis;
  std::size_t count = 0;
};

inline Axes merged_axes(std::span<const Index> extents, const std::array<Strides, 3>& strides) {
  Axes sorted;
  for (std::size_t index = 0; index < extents.size(); ++index) {
    if (extents[index] == 1) continue;
    const Axis axis{extents[index], {strides[0][index], strides[1][index], strides[2][index]}};
    std::size_t place = sorted.count++;
    for (; place > 0 && sorted.axis[place - 1].stride[0] > axis.stride[0]; --place) {
      sorted.axis[place] = sorted.axis[place - 1];
    }
    sorted.axis[place] = axis;
  }
  Axes merged{{sorted.axis[0]}, 1};
  for (std::size_t index = 1; index < sorted.count; ++index) {
    if (Axis& last = merged.axis[merged.count - 1]; last.continues_in(sorted.axis[index])) {
      last.extent *= sorted.axis[index].extent;
    } else {
      merged.axis[merged.count++] = sorted.axis[index];
    }
  }
  return merged;
}

}  // namespace gradwire::kernels
