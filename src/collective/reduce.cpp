// Highway compiles this file once for each instruction set, and picks one at run time. The loops are plain
// enough for the compiler to vectorise, for every element type.

#include "collective/reduce.hpp"

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "collective/combine.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collective/reduce.cpp"
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)  // they add nothing here to the baseline
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradwire::HWY_NAMESPACE {
namespace {

template <ReduceOp Op, class T>
void reduce(std::byte* out_bytes, const std::byte* left_bytes, const std::byte* right_bytes,
            std::size_t bytes) {
  T* out = reinterpret_cast<T*>(out_bytes);
  const T* left = reinterpret_cast<const T*>(left_bytes);
  const T* right = reinterpret_cast<const T*>(right_bytes);
  const std::size_t count = bytes / sizeof(T);
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) out[i] = combine<Op>(left[i], right[i]);
}

Combiner::Function choose_reducer(DType dtype, ReduceOp op) {
  return visit_dtype(dtype, [op]<class T>() -> Combiner::Function {
    switch (op) {
      case ReduceOp::sum:
        return reduce<ReduceOp::sum, Wrapping<T>>;
      case ReduceOp::product:
        return reduce<ReduceOp::product, Wrapping<T>>;
      case ReduceOp::min:
        return reduce<ReduceOp::min, T>;
      case ReduceOp::max:
        return reduce<ReduceOp::max, T>;
    }
    fail("{} is not a ReduceOp", static_cast<int>(op));
  });
}

}  // namespace
}  // namespace gradwire::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire {

HWY_EXPORT(choose_reducer);

Combiner::Function find_reducer(DType dtype, ReduceOp op) {
  return HWY_DYNAMIC_DISPATCH(choose_reducer)(dtype, op);
}

}  // namespace gradwire
#endif
