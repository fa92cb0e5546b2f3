#include <cstdint>

#include "base/cuda/launch.cuh"
#include "base/dtype.hpp"
#include "collective/combine.hpp"
#include "collective/cuda/reduce.hpp"

namespace gradwire::cuda {

/// Each thread takes 16 bytes at once, or one of the elements that are left over.
template <class T>
struct CombineSlices {
  static constexpr int threads = 256;
  static constexpr std::size_t width = 16 / sizeof(T);
  struct alignas(16) Pack {
    T values[width];  // NOLINT(*-avoid-c-arrays)
  };

  __device__ void operator()() const {
    const std::size_t thread = std::size_t{blockIdx.x} * threads + threadIdx.x;
    if (thread < packs) {
      Pack result = reinterpret_cast<const Pack*>(own)[thread];
      const Pack other = reinterpret_cast<const Pack*>(incoming)[thread];
      for (std::size_t lane = 0; lane < width; ++lane)
        result.values[lane] = merge(result.values[lane], other.values[lane]);
      reinterpret_cast<Pack*>(own)[thread] = result;
    } else if (const std::size_t index = packs * width + (thread - packs); index < count) {
      own[index] = merge(own[index], incoming[index]);
    }
  }

  // Memory is the limit, so a branch that all threads take alike costs less than a kernel for each op.
  __device__ T merge(T mine, T theirs) const {
    const T left = incoming_first ? theirs : mine;
    const T right = incoming_first ? mine : theirs;
    if (op == ReduceOp::sum) return combine<ReduceOp::sum>(left, right);
    if (op == ReduceOp::product) return combine<ReduceOp::product>(left, right);
    return op == ReduceOp::min ? combine<ReduceOp::min>(left, right) : combine<ReduceOp::max>(left, right);
  }

  T* own;
  const T* incoming;
  std::size_t count;
  std::size_t packs;
  ReduceOp op;
  bool incoming_first;
};

namespace {

struct Launcher {
  template <class T>
  void operator()() const {
    using Kernel = CombineSlices<T>;
    const auto addresses = reinterpret_cast<std::uintptr_t>(reduction.own) |
                           reinterpret_cast<std::uintptr_t>(reduction.incoming);
    const std::size_t count = reduction.bytes / sizeof(T);
    const std::size_t packs = addresses % sizeof(typename Kernel::Pack) == 0 ? count / Kernel::width : 0;
    const std::size_t threads = packs + (count - packs * Kernel::width);
    launch(Kernel{reinterpret_cast<T*>(reduction.own), reinterpret_cast<const T*>(reduction.incoming), count,
                  packs, reduction.op, reduction.incoming_first},
           dim3(static_cast<unsigned>((threads + Kernel::threads - 1) / Kernel::threads)), stream);
  }

  const GpuReduction& reduction;
  Stream stream;
};

}  // namespace
}  // namespace gradwire::cuda

void gradwire::gradwire_gpu_reduce(const GpuReduction& reduction, Stream stream) {
  visit_dtype(reduction.dtype, cuda::Launcher{reduction, stream});
}
