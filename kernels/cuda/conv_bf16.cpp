// cuDNN has no engine that makes floats of bfloat16. So each result is rounded, after it has been summed in
// float32, and then widened.

#include "kernels/cuda/bf16.hpp"
#include "kernels/cuda/conv.hpp"
#include "kernels/cuda/conv_cudnn.hpp"

namespace gradwire::kernels::cuda {
namespace {

std::shared_ptr<BFloat16> rounded_filters(const ConvShape& shape, const float* weight, const Site& site) {
  std::shared_ptr<BFloat16> filters = site.scratch<BFloat16>(weights_of(shape));
  round_filters(shape, weight, filters.get(), site);
  return filters;
}

}  // namespace

void run(const ConvBf16& conv, const Site& site) {
  const ConvShape& shape = conv.shape;
  if (shape.batch == 0) return;
  const auto filters = rounded_filters(shape, conv.weight, site);
  const auto y = site.scratch<BFloat16>(output_pixels(shape) * shape.outputs);
  site.convolutions.run(ConvPass::forward, shape, Arithmetic::bf16, {conv.x, filters.get(), y.get()}, site);
  widen(y.get(), {output_pixels(shape), shape.outputs, conv.bias, conv.relu, conv.y}, site);
}

void run(const ConvBf16Backward& conv, const Site& site) {
  const ConvShape& shape = conv.shape;
  if (shape.batch == 0) return run(ConvBackward{.shape = shape, .dweight = conv.dweight}, site);
  if (conv.dweight != nullptr) {
    const auto dfilters = site.scratch<BFloat16>(weights_of(shape));
    site.convolutions.run(ConvPass::filter_gradient, shape, Arithmetic::bf16,
                          {conv.x, dfilters.get(), conv.dy}, site);
    widen_filters(shape, dfilters.get(), conv.dweight, site);
  }
  if (conv.dx != nullptr) {
    const Index pixels = shape.batch * shape.rows.input * shape.columns.input;
    const auto filters = rounded_filters(shape, conv.weight, site);
    const auto dx = site.scratch<BFloat16>(pixels * shape.inputs);
    site.convolutions.run(ConvPass::input_gradient, shape, Arithmetic::bf16,
                          {dx.get(), filters.get(), conv.dy}, site);
    widen(dx.get(), {pixels, shape.inputs, nullptr, false, conv.dx}, site);
  }
}

}  // namespace gradwire::kernels::cuda
