#pragma once

#include <cstdint>

#include "kernels/kernels.hpp"

namespace gradwire::kernels::cpu {

enum class ConvAlgorithm : std::uint8_t {
  /// 3 x 3 filters over a picture's few channels, which give a library no axis to vectorise along.
  direct,
  /// 3 x 3 filters over many channels, with 16 multiplications in place of 36.
  winograd,
  /// Everything else. It cannot pool.
  onednn,
};

ConvAlgorithm choose_algorithm(const ConvShape& shape, bool needs_dx);

void convolve_directly(const Conv& conv);
void convolve_directly(const ConvBackward& conv);
void convolve_by_winograd(const Conv& conv);
void convolve_by_winograd(const ConvBackward& conv);
void convolve_with_onednn(const Conv& conv);
void convolve_with_onednn(const ConvBackward& conv);

}  // namespace gradwire::kernels::cpu
