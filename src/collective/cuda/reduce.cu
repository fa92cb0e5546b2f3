#include <cstdint>

#include "base/cuda/launch.cuh"
#include "base/dtype.hpp"
#include "collective/cuda/reduce.hpp"

namespace gradwire::cuda {

/// Each thread takes 16 bytes of elements at once, or one of those that are left over.
template <ReduceOp Op, class T>
struct MergeSlices {
  using Wide = Partial<Op, T>;
  static constexpr int threads = 256;
  static constexpr std::size_t alignment = 16;
  static constexpr std::size_t width = alignment / sizeof(T);

  template <class Item, std::size_t Count>
  struct alignas(Count == 1 ? sizeof(Item) : alignment) Pack {
    Item values[Count];  // NOLINT(*-avoid-c-arrays)
  };

  __device__ void operator()() const {
    const std::size_t thread = std::size_t{blockIdx.x} * threads + threadIdx.x;
    if (thread < packs) {
      merge_pack<width>(thread);
    } else if (const std::size_t index = packs * width + (thread - packs); index < merge.count) {
      merge_pack<1>(index);
    }
  }

  // Memory is the limit, so branches that all threads take alike cost less than a kernel for each case.
  template <std::size_t Count>
  __device__ void merge_pack(std::size_t index) const {
    Pack<Wide, Count> partial = load<Count>(merge.left, merge.left_is_partial, index);
    const Pack<Wide, Count> right = load<Count>(merge.right, merge.right_is_partial, index);
    for (std::size_t lane = 0; lane < Count; ++lane)
      partial.values[lane] = combine<Op>(partial.values[lane], right.values[lane]);
    if (!merge.completes) {
      reinterpret_cast<Pack<Wide, Count>*>(merge.out)[index] = partial;
      return;
    }
    Pack<T, Count> result;
    for (std::size_t lane = 0; lane < Count; ++lane)
      result.values[lane] = complete<Op, T>(partial.values[lane], merge.ranks);
    reinterpret_cast<Pack<T, Count>*>(merge.out)[index] = result;
  }

  template <std::size_t Count>
  __device__ static Pack<Wide, Count> load(const std::byte* from, bool is_partial, std::size_t index) {
    if (is_partial) return reinterpret_cast<const Pack<Wide, Count>*>(from)[index];
    const Pack<T, Count> inputs = reinterpret_cast<const Pack<T, Count>*>(from)[index];
    Pack<Wide, Count> widened;
    for (std::size_t lane = 0; lane < Count; ++lane)
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number
      widened.values[lane] = static_cast<Wide>(inputs.values[lane]);
    return widened;
  }

  Merge merge;
  std::size_t packs;
};

namespace {

template <class T>
struct LaunchOp {
  template <ReduceOp Op>
  void operator()() const {
    using Kernel = MergeSlices<Op, T>;
    const auto addresses = reinterpret_cast<std::uintptr_t>(merge.out) |
                           reinterpret_cast<std::uintptr_t>(merge.left) |
                           reinterpret_cast<std::uintptr_t>(merge.right);
    const std::size_t packs = addresses % Kernel::alignment == 0 ? merge.count / Kernel::width : 0;
    const std::size_t threads = packs + (merge.count - packs * Kernel::width);
    launch(Kernel{merge, packs},
           dim3(static_cast<unsigned>((threads + Kernel::threads - 1) / Kernel::threads)), stream);
  }

  const Merge& merge;
  Stream stream;
};

struct LaunchType {
  template <class T>
  void operator()() const {
    visit_op(reduction.op, LaunchOp<T>{reduction.merge, stream});
  }

  const GpuReduction& reduction;
  Stream stream;
};

}  // namespace
}  // namespace gradwire::cuda

void gradwire::gradwire_gpu_reduce(const GpuReduction& reduction, Stream stream) {
  visit_any_dtype(reduction.dtype, cuda::LaunchType{reduction, stream});
}
