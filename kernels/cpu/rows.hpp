#pragma once

#include <array>
#include <functional>

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cpu {

/// A run of `length` elements in each of up to three strided arrays. Array 0 is the output.
struct Row {
  Index length;
  std::array<Index, 3> offset;
  std::array<Index, 3> stride;
};

/// Covers a shape with rows that are as long as the strides allow, in the output's order, on many threads.
void for_each_row(const Shape& shape, const std::array<Strides, 3>& strides,
                  const std::function<void(const Row&)>& body);

}  // namespace gradwire::kernels::cpu
