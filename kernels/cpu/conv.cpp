#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradwire::kernels::cpu::HWY_NAMESPACE {
Index vector_lanes() { return lanes; }
}  // namespace gradwire::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::kernels::cpu {

HWY_EXPORT(vector_lanes);

namespace {

bool suits_unfolding(const ConvShape& shape) {
  // oneDNN 2.6's kernels for these write beyond their working memory, and in bfloat16 give wrong gradients.
  const bool is_ragged_1x1 = taps_of(shape) == 1 && (shape.inputs % 16 != 0 || shape.outputs % 16 != 0);
  return is_ragged_1x1 || output_pixels(shape) <= shape.outputs;
}

}  // namespace

ConvAlgorithm choose_algorithm(const ConvShape& shape, bool needs_dx) {
  constexpr Index most_direct_inputs = 4;
  // Beyond this, the transformed filters fall out of the second-level cache.
  constexpr Index most_winograd_filters = Index{128} * 128;

  const ConvAlgorithm general = suits_unfolding(shape) ? ConvAlgorithm::unfolded : ConvAlgorithm::onednn;
  const Index lanes = HWY_DYNAMIC_DISPATCH(vector_lanes)();
  const auto tiles = [](const Slide& slide) { return slide.window == 3 && slide.stride == 1; };
  if (!tiles(shape.rows) || !tiles(shape.columns) || shape.outputs % lanes != 0) return general;
  if (shape.inputs <= most_direct_inputs) return needs_dx ? general : ConvAlgorithm::direct;
  const bool suits = shape.inputs % lanes == 0 && shape.inputs * shape.outputs <= most_winograd_filters;
  return suits ? ConvAlgorithm::winograd : general;
}

namespace {

template <class Kernel>
void convolve(const Kernel& conv, bool needs_dx) {
  switch (choose_algorithm(conv.shape, needs_dx)) {
    case ConvAlgorithm::direct:
      return convolve_directly(conv);
    case ConvAlgorithm::winograd:
      return convolve_by_winograd(conv);
    case ConvAlgorithm::unfolded:
      return convolve_unfolded(conv);
    case ConvAlgorithm::onednn:
      return convolve_with_onednn(conv);
  }
}

}  // namespace

void sum_bias_gradient(const ConvBackward& conv) {
  if (conv.dbias != nullptr)
    run(Sum{{1, output_pixels(conv.shape), conv.shape.outputs}, 1, conv.dy, conv.dbias});
}

void run(const ConvBf16& conv) {
  suits_unfolding(conv.shape) ? convolve_unfolded(conv) : convolve_with_onednn(conv);
}

void run(const ConvBf16Backward& conv) {
  suits_unfolding(conv.shape) ? convolve_unfolded(conv) : convolve_with_onednn(conv);
}

void run(const Conv& conv) {
  if (conv.shape.batch > 0) convolve(conv, false);
}

void run(const ConvBackward& conv) {
  const ConvShape& shape = conv.shape;
  if (shape.batch > 0) return convolve(conv, conv.dx != nullptr);
  if (conv.dweight != nullptr) std::fill_n(conv.dweight, weights_of(shape), 0.0F);
  if (conv.dbias != nullptr) std::fill_n(conv.dbias, shape.outputs, 0.0F);
}

}  // namespace gradwire::kernels::cpu
#endif
