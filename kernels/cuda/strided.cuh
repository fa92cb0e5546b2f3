#pragma once

#include <array>
#include <span>

#include "kernels/axes.hpp"
#include "kernels/cuda/each.cuh"

namespace gradwire::kernels::cuda {

/// Finds the i-th element of an output, array 0, in it and in up to two strided inputs.
class Walk {
 public:
  using Offsets = std::array<Index, 3>;

  Walk(std::span<const Index> extents, const std::array<Strides, 3>& strides) {
    const Axes axes = merged_axes(extents, strides);
    last_ = static_cast<int>(axes.count) - 1;
    for (std::size_t axis = 0; axis < axes.count; ++axis) {
      extents_[axis] = Divisor(axes.axis[axis].extent);
      strides_[axis] = axes.axis[axis].stride;
      count_ *= axes.axis[axis].extent;
    }
  }

  /// Takes the arrays in their order.
  template <class... T>
  [[nodiscard]] Range range(const T*... arrays) const {
    std::size_t array = 0;
    const bool whole_rows = last_ == 0 || extents_[0].value() % 4 == 0;
    return Range::packed_if(whole_rows && (has_packs(array++, are_aligned(arrays)) && ...), count_);
  }

  __device__ Offsets operator[](Index i) const {
    Offsets offsets{};
    const auto advance = [&](int axis, Index steps) {
      for (int array = 0; array < 3; ++array) offsets[array] += steps * strides_[axis][array];
    };
    for (int axis = 0; axis < last_; ++axis) {
      const auto [rest, steps] = extents_[axis].divide(i);
      advance(axis, steps);
      i = rest;
    }
    advance(last_, i);
    return offsets;
  }

  template <int n, class T>
  __device__ Pack<T, n> read(int array, const T* data, const Offsets& offsets) const {
    const T* const first = data + offsets[array];
    return n > 1 && strides_[0][array] == 0 ? splat<n>(*first) : load<n>(first);
  }

 private:
  [[nodiscard]] bool has_packs(std::size_t array, bool is_aligned) const {
    if (strides_[0][array] == 0) return true;
    const auto keeps_alignment = [&](const Offsets& stride) { return stride[array] % 4 == 0; };
    return is_aligned && strides_[0][array] == 1 &&
           std::all_of(strides_.begin() + 1, strides_.end(), keeps_alignment);
  }

  Index count_ = 1;
  int last_ = 0;
  std::array<Divisor, Shape::max_axes> extents_{};
  std::array<Offsets, Shape::max_axes> strides_{};
};

inline std::span<const Index> extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace gradwire::kernels::cuda
