#pragma once

// Loops over elements, which take four at a time wherever that is aligned. A body is written once for both
// widths:
//
//     template <int n>
//     __device__ void operator()(Index i, Width<n>) const { store(y + i, load<n>(x + i)); }

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/cuda/launch.cuh"
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/divisor.hpp"

namespace gradwire::kernels::cuda {

using gradwire::cuda::launch;

constexpr int warp = 32;

/// Gives each of `lanes` neighbouring threads the sum of all their values. The whole warp must call it.
template <int lanes>
__device__ float sum_across(float value) {
  for (int gap = lanes / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(~0U, value, gap);
  return value;
}

template <int lanes>
__device__ float largest_across(float value) {
  for (int gap = lanes / 2; gap > 0; gap /= 2) value = std::fmax(value, __shfl_xor_sync(~0U, value, gap));
  return value;
}

template <int n>
struct Width {};

/// Neighbouring elements that move in one instruction.
template <class T, int n>
struct alignas(n * sizeof(T) < 16 ? n * sizeof(T) : 16) Pack {
  __device__ T& operator[](int i) { return values[i]; }
  __device__ T operator[](int i) const { return values[i]; }

  T values[n];
};

template <int n, class T>
__device__ Pack<T, n> load(const T* from) {
  return *reinterpret_cast<const Pack<T, n>*>(from);
}

template <int n, class T>
__device__ void store(T* to, Pack<T, n> pack) {
  *reinterpret_cast<Pack<T, n>*>(to) = pack;
}

template <int n, class T>
__device__ Pack<T, n> splat(T value) {
  Pack<T, n> pack;
  for (int i = 0; i < n; ++i) pack[i] = value;
  return pack;
}

/// Elements 0 to `count`, of which `begin` to `end` go in packs.
struct Range {
  Index count;
  Index begin = 0;
  Index end = 0;

  static constexpr Range packed_if(bool allowed, Index count) {
    return {count, 0, allowed ? count / 4 * 4 : 0};
  }

  [[nodiscard]] constexpr Index singles() const { return count - (end - begin); }
};

/// How many elements lie between an address and the next pack.
template <class T>
GRADWIRE_HOST_DEVICE Index lead_of(const T* first) {
  return static_cast<Index>((0 - reinterpret_cast<std::uintptr_t>(first)) / sizeof(T) % 4);
}

template <class... T>
bool are_aligned(const T*... arrays) {
  return ((lead_of(arrays) == 0) && ...);
}

/// The most packs that dense arrays have in common.
template <class T, class... Others>
GRADWIRE_HOST_DEVICE Range range_of(Index count, const T* first, const Others*... others) {
  const Index lead = lead_of(first);
  if (lead > count || ((lead_of(others) != lead) || ...)) return {count};
  return {count, lead, lead + (count - lead) / 4 * 4};
}

/// Visits the part of a range that falls to thread `rank` of `size`.
template <class Body>
__device__ void share_out(const Range& range, Index rank, Index size, const Body& body) {
  for (Index i = range.begin + 4 * rank; i < range.end; i += 4 * size) body(i, Width<4>{});
  for (Index i = rank; i < range.singles(); i += size) {
    body(i < range.begin ? i : i + (range.end - range.begin), Width<1>{});
  }
}

/// Several times what the largest GPU holds at once. Beyond that, each block takes several turns.
inline unsigned grid_of(Index blocks) { return static_cast<unsigned>(std::min<Index>(blocks, 4096)); }

template <class Body>
struct ForEach {
  static constexpr int threads = 256;

  __device__ void operator()() const {
    share_out(range, blockIdx.x * threads + threadIdx.x, gridDim.x * threads, body);
  }

  Range range;
  Body body;
};

template <class Body>
void for_each(const Range& range, const Body& body, const Site& site) {
  const Index jobs = std::max((range.end - range.begin) / 4, range.singles());
  launch(ForEach<Body>{range, body}, grid_of(divide_up(jobs, ForEach<Body>::threads)), site.stream);
}

template <class Body>
struct ForEachSingle {
  static constexpr int threads = 256;

  __device__ void operator()() const {
    for (Index i = blockIdx.x * threads + threadIdx.x; i < count; i += gridDim.x * threads) body(i);
  }

  Index count;
  Body body;
};

/// For a body that has no use for packs, and takes only the index.
template <class Body>
void for_each_single(Index count, const Body& body, const Site& site) {
  using Kernel = ForEachSingle<Body>;
  launch(Kernel{count, body}, grid_of(divide_up(count, Kernel::threads)), site.stream);
}

/// `visit_dtype`, inside a kernel. All threads take the same branch, and one kernel serves every type.
template <class Visitor>
__device__ void with_type(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::int8: return visitor(std::int8_t{});  // NOLINT(bugprone-branch-clone): the types differ
    case DType::uint8: return visitor(std::uint8_t{});
    case DType::int32: return visitor(std::int32_t{});
    case DType::uint32: return visitor(std::uint32_t{});
    case DType::int64: return visitor(std::int64_t{});
    case DType::uint64: return visitor(std::uint64_t{});
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::float16: case DType::bfloat16: return;  // no tensor holds them
  }
  // clang-format on
}

}  // namespace gradwire::kernels::cuda
