// Highway compiles this file once for each instruction set, and picks one at run time. The loops are plain
// enough for the compiler to vectorise, for every element type.

#include "collective/reduce.hpp"

#include <array>

#include "base/dtype.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collective/reduce.cpp"
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)  // they add nothing here to the baseline
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradwire::HWY_NAMESPACE {
namespace {

template <ReduceOp Op, class T, class Left, class Right, bool Completes>
void merge_as(const Merge& merge) {
  using Wide = Partial<Op, T>;
  auto* out = reinterpret_cast<std::conditional_t<Completes, T, Wide>*>(merge.out);
  const auto* left = reinterpret_cast<const Left*>(merge.left);
  const auto* right = reinterpret_cast<const Right*>(merge.right);
  const std::size_t count = merge.count;
  [[maybe_unused]] const int ranks = merge.ranks;
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse)
    const Wide partial = combine<Op>(static_cast<Wide>(left[i]), static_cast<Wide>(right[i]));
    if constexpr (Completes) {
      out[i] = complete<Op, T>(partial, ranks);
    } else {
      out[i] = partial;
    }
  }
}

template <ReduceOp Op, class T, class Left, class Right>
void merge_from(const Merge& merge) {
  if constexpr (Op == ReduceOp::average || !std::is_same_v<Partial<Op, T>, T>) {
    if (merge.completes) return merge_as<Op, T, Left, Right, true>(merge);
  }
  merge_as<Op, T, Left, Right, false>(merge);
}

template <ReduceOp Op, class T>
void merge_any(const Merge& merge) {
  using Wide = Partial<Op, T>;
  if constexpr (!std::is_same_v<Wide, T>) {
    if (merge.left_is_partial && merge.right_is_partial) return merge_from<Op, T, Wide, Wide>(merge);
    if (merge.left_is_partial) return merge_from<Op, T, Wide, T>(merge);
    if (merge.right_is_partial) return merge_from<Op, T, T, Wide>(merge);
  }
  merge_from<Op, T, T, T>(merge);
}

Arithmetic choose_arithmetic(DType dtype, ReduceOp op) {
  return visit_any_dtype(dtype, [op]<class T>() {
    return visit_op(op, []<ReduceOp Op>() {
      constexpr bool ignores_sign = Op == ReduceOp::sum || Op == ReduceOp::product;
      return Arithmetic{merge_any<Op, std::conditional_t<ignores_sign, Wrapping<T>, T>>, sizeof(T),
                        sizeof(Partial<Op, T>) / sizeof(T)};  // NOLINT(bugprone-sizeof-expression)
    });
  });
}

}  // namespace
}  // namespace gradwire::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire {

HWY_EXPORT(choose_arithmetic);

const Arithmetic& Arithmetic::of(DType dtype, ReduceOp op) {
  constexpr std::size_t dtypes = static_cast<std::size_t>(DType::bfloat16) + 1;
  constexpr std::size_t ops = static_cast<std::size_t>(ReduceOp::average) + 1;
  static const auto table = [] {
    std::array<Arithmetic, dtypes * ops> all;
    for (std::size_t index = 0; index < all.size(); ++index) {
      all[index] = HWY_DYNAMIC_DISPATCH(choose_arithmetic)(static_cast<DType>(index / ops),
                                                           static_cast<ReduceOp>(index % ops));
    }
    return all;
  }();
  return table.at(static_cast<std::size_t>(dtype) * ops + static_cast<std::size_t>(op));
}

void Arithmetic::fold(const std::byte* inputs, int ranks, std::byte* room_for_partial,
                      std::span<std::byte> result) const {
  for (int rank = 1; rank < ranks; ++rank) {
    const bool is_last = rank == ranks - 1;
    merge({.out = is_last ? result.data() : room_for_partial,
           .left = rank == 1 ? inputs : room_for_partial,
           .right = inputs + static_cast<std::size_t>(rank) * result.size(),
           .count = result.size() / element_bytes,
           .left_is_partial = rank > 1,
           .right_is_partial = false,
           .completes = is_last,
           .ranks = ranks});
  }
}

}  // namespace gradwire
#endif
