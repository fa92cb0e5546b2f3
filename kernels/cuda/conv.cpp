#include "kernels/cuda/conv.hpp"

#include "kernels/cuda/conv_cudnn.hpp"
#include "kernels/cuda/conv_pooled.hpp"
#include "kernels/cuda/conv_unfolded.hpp"

namespace gradwire::kernels::cuda {
namespace {

/// Room for filters with their input channels last. It is null if cuDNN takes them as they are.
std::shared_ptr<float> reordered_filters(const ConvShape& shape, const Site& site) {
  const bool differs =
      takes_filters_channels_last(arithmetic_of_floats(site.tf32)) && shape.inputs > 1 && taps_of(shape) > 1;
  return site.scratch<float>(differs ? weights_of(shape) : 0);
}

/// Runs a pass that reads the filters.
void apply_filters(ConvPass pass, const ConvShape& shape, const float* x, const float* filters,
                   const float* y, const Site& site) {
  const std::shared_ptr<float> reordered = reordered_filters(shape, site);
  if (reordered) run(Transpose{shape.outputs, shape.inputs, taps_of(shape), filters, reordered.get()}, site);
  site.convolutions.run(pass, shape, arithmetic_of_floats(site.tf32),
                        {x, reordered ? reordered.get() : filters, y}, site);
}

/// The tail must not pool.
void convolve(const Conv& conv, const Site& site) {
  const ConvShape& shape = conv.shape;
  if (suits_unfolding(shape, site.tf32)) return unfolded::convolve(conv, site);
  apply_filters(ConvPass::forward, shape, conv.x, conv.weight, conv.y, site);
  run(BiasAndRelu{output_pixels(shape), shape.outputs, conv.bias, conv.tail == ConvTail::relu, conv.y}, site);
}

void find_input_gradient(const ConvBackward& conv, const Site& site) {
  if (suits_unfolding(conv.shape, site.tf32)) return unfolded::find_input_gradient(conv, site);
  apply_filters(ConvPass::input_gradient, conv.shape, conv.dx, conv.weight, conv.dy, site);
}

void find_filter_gradient(const ConvBackward& conv, const Site& site) {
  const ConvShape& shape = conv.shape;
  if (suits_unfolding(shape, site.tf32)) return unfolded::find_filter_gradient(conv, site);
  const std::shared_ptr<float> reordered = reordered_filters(shape, site);
  site.convolutions.run(ConvPass::filter_gradient, shape, arithmetic_of_floats(site.tf32),
                        {conv.x, reordered ? reordered.get() : conv.dweight, conv.dy}, site);
  if (reordered)
    run(Transpose{shape.outputs, taps_of(shape), shape.inputs, reordered.get(), conv.dweight}, site);
}

void find_gradients(ConvBackward conv, const Site& site) {
  const ConvShape& shape = conv.shape;
  const bool is_pooled = conv.winners != nullptr;
  const std::shared_ptr<float> unpooled =
      site.scratch<float>(is_pooled ? output_pixels(shape) * shape.outputs : 0);
  if (is_pooled) {
    unpool_gradient(conv, unpooled.get(), site);
    conv.dy = unpooled.get();
  } else if (conv.dbias != nullptr) {
    run(Sum{{1, output_pixels(shape), shape.outputs}, 1, conv.dy, conv.dbias}, site);
  }
  if (conv.dweight != nullptr) find_filter_gradient(conv, site);
  if (conv.dx != nullptr) find_input_gradient(conv, site);
}

}  // namespace

void run(const Conv& conv, const Site& site) {
  const ConvShape& shape = conv.shape;
  if (shape.batch == 0) return;
  if (conv.tail != ConvTail::relu_pool) {
    convolve(conv, site);
  } else if (suits_direct(shape)) {
    convolve_directly(conv, site);
  } else {
    const std::shared_ptr<float> sums = site.scratch<float>(output_pixels(shape) * shape.outputs);
    convolve({shape, ConvTail::none, conv.x, conv.weight, nullptr, sums.get()}, site);
    pool_sums(conv, sums.get(), site);
  }
}

void run(const ConvBackward& conv, const Site& site) {
  const ConvShape& shape = conv.shape;
  if (shape.batch == 0) {
    if (conv.dweight != nullptr) site.clear(conv.dweight, weights_of(shape));
    if (conv.dbias != nullptr) site.clear(conv.dbias, shape.outputs);
  } else if (conv.winners != nullptr && conv.dweight != nullptr && suits_direct(shape)) {
    find_parameter_gradients(conv, site);
    if (conv.dx != nullptr)
      find_gradients({shape, conv.x, conv.weight, conv.dy, conv.winners, conv.dx}, site);
  } else {
    find_gradients(conv, site);
  }
}

}  // namespace gradwire::kernels::cuda
