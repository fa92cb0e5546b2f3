#pragma once

#include <string_view>

#include "tensor/tape.hpp"

namespace gradwire {

/// A tensor for the result of an element-wise op on `a` and `b`. Throws if their shapes do not broadcast.
Tensor make_broadcast(std::string_view op, const Tensor& a, const Tensor& b);

/// An element-wise op that does not go on the tape.
Tensor combine(std::string_view op, const kernels::BinaryOp& functor, const Tensor& a, const Tensor& b);

/// The transpose of broadcasting: sums over the axes along which `shape` was stretched. Not on the tape.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace gradwire
