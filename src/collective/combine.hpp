#pragma once

// What a reduction means, for the CPU's loops and the GPU's kernel alike.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <gradwire/communicator.hpp>

namespace gradwire {

/// One step of a reduction, on `count` elements: out = op(left, right). `out` may be either operand.
struct Merge {
  std::byte* out;
  const std::byte* left;
  const std::byte* right;
  std::size_t count;
  /// A partial result has the type Partial<Op, T>. An input, and a complete result, has T.
  bool left_is_partial;
  bool right_is_partial;
  bool completes;
  /// What an average is divided by as it is completed.
  int ranks;
};

template <ReduceOp Op, class T>
constexpr auto zero_partial() {
  constexpr bool widens = Op == ReduceOp::average && std::is_integral_v<T>;
  if constexpr (Half<T> && Op != ReduceOp::min && Op != ReduceOp::max) {
    return 0.0F;
  } else if constexpr (widens && sizeof(T) == 1) {
    return std::int32_t{0};
  } else if constexpr (widens && sizeof(T) == 4) {
    return std::int64_t{0};
  } else {
    return T{};
  }
}

/// The type in which a reduction stays until it is complete, also between ranks. So a half is rounded only
/// once, and an average of narrower types than 64 bits does not overflow on its way.
template <ReduceOp Op, class T>
using Partial = decltype(zero_partial<Op, T>());

/// Signed sums and products have the bits of the unsigned ones, whose overflow is defined.
template <class T>
using Wrapping =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <ReduceOp Op, class T>
constexpr T combine(T left, T right) {
  if constexpr (Op == ReduceOp::min || Op == ReduceOp::max) {
    using Number = std::conditional_t<Half<T>, float, T>;
    const auto first = static_cast<Number>(left);
    const auto second = static_cast<Number>(right);
    const bool is_nan = second != second;  // NOLINT(misc-redundant-expression)
    return (is_nan | (Op == ReduceOp::min ? second < first : second > first)) ? right : left;
  } else {
    const auto first = static_cast<Wrapping<T>>(left);
    const auto second = static_cast<Wrapping<T>>(right);
    return static_cast<T>(Op == ReduceOp::product ? first * second : first + second);
  }
}

template <ReduceOp Op, class T>
constexpr T complete(Partial<Op, T> partial, int ranks) {
  if constexpr (Op == ReduceOp::average) partial /= static_cast<Partial<Op, T>>(ranks);
  return static_cast<T>(partial);
}

/// Calls `visitor.template operator()<Op>()`.
template <class Visitor>
decltype(auto) visit_op(ReduceOp op, Visitor&& visitor) {
  // clang-format off
  switch (op) {
    case ReduceOp::sum: return visitor.template operator()<ReduceOp::sum>();
    case ReduceOp::product: return visitor.template operator()<ReduceOp::product>();
    case ReduceOp::min: return visitor.template operator()<ReduceOp::min>();
    case ReduceOp::max: return visitor.template operator()<ReduceOp::max>();
    default: return visitor.template operator()<ReduceOp::average>();
  }
  // clang-format on
}

}  // namespace gradwire
