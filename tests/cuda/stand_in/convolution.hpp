#pragma once

// The arithmetic of the stand-in for cuDNN: two-dimensional convolutions, summed in float32, and their
// gradients.

#include <array>
#include <cstdint>

#include "cuda/stand_in/library.hpp"

namespace gradwire::stand_in::dnn {

/// Whatever the strides, the dimensions are N, C, H, W; those of a filter are K, C / groups, R, S.
struct Tensor {
  std::int64_t id = 0;
  std::int64_t alignment = 0;
  std::array<std::int64_t, 4> sizes{};
  std::array<std::int64_t, 4> strides{};
  Numbers numbers;

  [[nodiscard]] std::size_t bytes() const;
};

enum class Rounding { exact, tf32, unsteady };

struct Convolution {
  /// Indices of the three tensors. A gradient takes the place of its tensor.
  enum Role { x, w, y };

  std::array<Tensor, 3> tensors;
  /// `y` in the forward pass, `x` for the data's gradient and `w` for the filter's.
  Role result = y;
  std::array<std::int64_t, 2> strides{}, dilations{}, padding_before{}, padding_after{};
  /// CUDNN_CONVOLUTION, as opposed to CUDNN_CROSS_CORRELATION.
  bool flips_filter = false;
  float alpha = 1;
  float beta = 0;

  [[nodiscard]] bool has_consistent_shapes() const;

  /// result = alpha * convolution + beta * result. With a beta of zero the result is not read.
  void run(const std::array<void*, 3>& data, Rounding rounding) const;
};

}  // namespace gradwire::stand_in::dnn
