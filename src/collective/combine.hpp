#pragma once

// What a reduction means, for the CPU's loops and the GPU's kernel alike.

#include <type_traits>

#include <gradwire/communicator.hpp>

namespace gradwire {

/// Signed sums and products have the bits of the unsigned ones, whose overflow is defined.
template <class T>
using Wrapping =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <ReduceOp Op, class T>
constexpr T combine(T left, T right) {
  bool is_nan = false;
  if constexpr (std::is_floating_point_v<T>) is_nan = right != right;  // NOLINT(misc-redundant-expression)
  if constexpr (Op == ReduceOp::min) {
    return (is_nan | (right < left)) ? right : left;
  } else if constexpr (Op == ReduceOp::max) {
    return (is_nan | (right > left)) ? right : left;
  } else {
    const auto first = static_cast<Wrapping<T>>(left);
    const auto second = static_cast<Wrapping<T>>(right);
    return static_cast<T>(Op == ReduceOp::sum ? first + second : first * second);
  }
}

}  // namespace gradwire
