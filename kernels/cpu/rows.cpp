#include "kernels/cpu/rows.hpp"

#include <algorithm>
#include <cstddef>

#include "kernels/axes.hpp"
#include "kernels/cpu/parallel.hpp"

namespace gradwire::kernels::cpu {
namespace {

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
  const Axes axes = merged_axes({shape.begin(), shape.end()}, strides);
  parallel_for(elements, 1, [&](Index begin, Index end) { walk(axes, begin, end, body); });
}

}  // namespace gradwire::kernels::cpu
