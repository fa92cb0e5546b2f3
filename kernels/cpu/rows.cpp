#include "kernels/cpu/rows.hpp"

#include <algorithm>
#include <cstddef>

#include "kernels/cpu/parallel.hpp"

namespace gradwire::kernels::cpu {
namespace {

struct Axis {
  Index extent = 1;
  std::array<Index, 3> stride{};
};

/// Innermost first.
struct Axes {
  std::array<Axis, Shape::max_axes> axis;
  std::size_t count = 0;
};

bool continues(const Axis& inner, const Axis& outer) {
  return std::ranges::equal(inner.stride, outer.stride,
                            [&](Index step, Index leap) { return step * inner.extent == leap; });
}

Axes merged_axes(const Shape& shape, const std::array<Strides, 3>& strides) {
  Axes sorted;
  for (int index = 0; index < shape.axes(); ++index) {
    if (shape[index] == 1) continue;
    const Axis axis{shape[index], {strides[0][index], strides[1][index], strides[2][index]}};
    std::size_t place = sorted.count++;
    for (; place > 0 && sorted.axis[place - 1].stride[0] > axis.stride[0]; --place) {
      sorted.axis[place] = sorted.axis[place - 1];
    }
    sorted.axis[place] = axis;
  }
  Axes merged{{sorted.axis[0]}, 1};
  for (std::size_t index = 1; index < sorted.count; ++index) {
    if (Axis& last = merged.axis[merged.count - 1]; continues(last, sorted.axis[index])) {
      last.extent *= sorted.axis[index].extent;
    } else {
      merged.axis[merged.count++] = sorted.axis[index];
    }
  }
  return merged;
}

/// Visits elements `begin` to `end`, counting through the axes like an odometer.
void walk(const Axes& axes, Index begin, Index end, const std::function<void(const Row&)>& body) {
  Row row{.stride = axes.axis[0].stride};
  Strides position{};
  const auto move = [&](std::size_t axis, Index steps) {
    position[axis] += steps;
    for (std::size_t array = 0; array < 3; ++array)
      row.offset[array] += steps * axes.axis[axis].stride[array];
  };
  Index rest = begin;
  for (std::size_t axis = 0; axis < axes.count; rest /= axes.axis[axis++].extent) {
    move(axis, rest % axes.axis[axis].extent);
  }
  for (Index done = begin; done < end; done += row.length) {
    row.length = std::min(axes.axis[0].extent - position[0], end - done);
    body(row);
    move(0, -position[0]);
    for (std::size_t axis = 1; axis < axes.count; ++axis) {
      move(axis, 1);
      if (position[axis] < axes.axis[axis].extent) break;
      move(axis, -position[axis]);
    }
  }
}

}  // namespace

void for_each_row(const Shape& shape, const std::array<Strides, 3>& strides,
                  const std::function<void(const Row&)>& body) {
  const Index elements = shape.elements();
  if (elements == 0) return;
  const Axes axes = merged_axes(shape, strides);
  parallel_for(elements, 1, [&](Index begin, Index end) { walk(axes, begin, end, body); });
}

}  // namespace gradwire::kernels::cpu
