#pragma once

#include <cstdint>

#include "kernels/conv_shape.hpp"

namespace gradwire::kernels::cpu {

enum class ConvAlgorithm : std::uint8_t {
  /// 3 x 3 filters over a picture's few channels, which give a library no axis to vectorise along.
  direct,
  /// 3 x 3 filters over many channels, with 16 multiplications in place of 36.
  winograd,
  /// More filters than output pixels, where a library spends its time on rearranging the filters. Also 1 x 1
  /// filters over channels that fill no whole vectors.
  unfolded,
  /// Everything else.
  onednn,
};

ConvAlgorithm choose_algorithm(const ConvShape& shape, bool needs_dx);

inline bool can_pool(ConvAlgorithm algorithm) {
  return algorithm == ConvAlgorithm::direct || algorithm == ConvAlgorithm::winograd;
}

/// For the algorithms that do not get it in passing.
void sum_bias_gradient(const ConvBackward& conv);

void convolve_directly(const Conv& conv);
void convolve_directly(const ConvBackward& conv);
void convolve_by_winograd(const Conv& conv);
void convolve_by_winograd(const ConvBackward& conv);
void convolve_unfolded(const Conv& conv);
void convolve_unfolded(const ConvBackward& conv);
void convolve_unfolded(const ConvBf16& conv);
void convolve_unfolded(const ConvBf16Backward& conv);
void convolve_with_onednn(const Conv& conv);
void convolve_with_onednn(const ConvBackward& conv);
void convolve_with_onednn(const ConvBf16& conv);
void convolve_with_onednn(const ConvBf16Backward& conv);

}  // namespace gradwire::kernels::cpu
