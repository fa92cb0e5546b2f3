// Convolution and pooling.

#include <limits>

#include "kernels/backend.hpp"
#include "tensor/checks.hpp"
#include "tensor/ops/factor.hpp"
#include "tensor/ops/fused.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

using kernels::ConvTail;
using kernels::Slide;

constexpr std::string_view image_axes = "[batch, channels, height, width]";

Slide checked(std::string_view op, const Slide& slide) {
  if (slide.window < 1) fail("{}: the window must be at least 1, not {}", op, slide.window);
  if (slide.stride < 1) fail("{}: the stride must be at least 1, not {}", op, slide.stride);
  if (slide.padding < 0) fail("{}: the padding must not be negative, and is {}", op, slide.padding);
  if (slide.input < 1 || slide.input + 2 * slide.padding < slide.window) {
    fail("{}: a window of {} does not fit an image side of {} with padding {}", op, slide.window, slide.input,
         slide.padding);
  }
  return slide;
}

kernels::ConvShape conv_shape(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  require_axes("conv2d", x, 4, "the input", image_axes);
  require_axes("conv2d", weight, 4, "the weight", "[out, in, height, width]");
  const Shape& images = x.shape();
  const Shape& filters = weight.shape();
  if (images[1] != filters[1]) {
    fail("conv2d: the input has shape {}, but a weight of shape {} needs {} channels", to_string(images),
         to_string(filters), filters[1]);
  }
  if (filters[0] == 0 || filters[1] == 0)
    fail("conv2d: a weight of shape {} has no channels", to_string(filters));
  return {images[0], filters[1], filters[0],
          checked("conv2d", {images[2], filters[2], options.stride.height, options.padding.height}),
          checked("conv2d", {images[3], filters[3], options.stride.width, options.padding.width})};
}

bool rounds(const kernels::ConvShape& shape, ConvTail tail, Device device) {
  return multiplies_in_bf16(device) && kernels::backend_for(device).gains_from_bf16(shape, tail);
}

Tensor convolve_in_bf16(const kernels::ConvShape& shape, bool with_relu, const Tensor& x,
                        const Tensor& weight, const Tensor& bias, const Tensor& y) {
  const Factor<BFloat16> images(x);
  launch(x.device(),
         kernels::ConvBf16{shape, with_relu, images.data(), data_of(weight), data_of(bias), data_of(y)});
  auto backward = [shape, images, weight = weight.detach(), y = with_relu ? y.detach() : Tensor{}](
                      const Tensor& result_gradient, Gradients& inputs) {
    const Tensor dy = before_relu(y, result_gradient);
    inputs.write(2, [&](float* dbias) {
      launch(dy.device(),
             kernels::Sum{{1, dy.shape().elements() / shape.outputs, shape.outputs}, 1, data_of(dy), dbias});
    });
    const Factor<BFloat16> gradient(dy);
    const std::array terms{inputs.blank(0), inputs.blank(1)};
    launch(dy.device(), kernels::ConvBf16Backward{shape, images.data(), data_of(weight), gradient.data(),
                                                  data_of(terms[0]), data_of(terms[1])});
    for (std::size_t i = 0; i < terms.size(); ++i) inputs.add(i, terms[i]);
  };
  return record(y, {x, weight, bias}, std::move(backward));
}

Tensor convolve(const kernels::ConvShape& shape, ConvTail tail, const Tensor& input, const Tensor& filters,
                const Tensor& bias) {
  require_same_device("conv2d", input, filters);
  require_vector("conv2d", bias, shape.outputs, "the bias", filters);
  const Tensor x = in_layout(input, Layout::channels_last);
  const Tensor weight = filters.contiguous();
  const std::int64_t shrink = tail == ConvTail::relu_pool ? 2 : 1;
  const Tensor y = make_tensor(
      x.device(), {shape.batch, shape.outputs, shape.rows.output() / shrink, shape.columns.output() / shrink},
      Layout::channels_last);
  if (shape.batch > 0 && rounds(shape, tail, x.device()))
    return convolve_in_bf16(shape, tail == ConvTail::relu, x, weight, bias, y);
  const Tensor winners =
      tail == ConvTail::relu_pool ? Tensor::empty(y.shape(), DType::uint8, x.device()) : Tensor{};
  launch(x.device(), kernels::Conv{shape, tail, data_of(x), data_of(weight), data_of(bias), data_of(y),
                                   data_of<std::uint8_t>(winners)});

  auto backward = [shape, winners, x = x.detach(), weight = weight.detach(),
                   y = tail == ConvTail::relu ? y.detach() : Tensor{}](const Tensor& result_gradient,
                                                                       Gradients& inputs) {
    const Tensor dy = before_relu(y, result_gradient);
    const std::array terms{inputs.blank(0), inputs.blank(1), inputs.blank(2)};
    launch(dy.device(), kernels::ConvBackward{shape, data_of(x), data_of(weight), data_of(dy),
                                              data_of<std::uint8_t>(winners), data_of(terms[0]),
                                              data_of(terms[1]), data_of(terms[2])});
    for (std::size_t i = 0; i < terms.size(); ++i) inputs.add(i, terms[i]);
  };
  return record(y, {x, weight, bias}, std::move(backward));
}

Tensor pool(std::string_view op, const Tensor& input, Size2d window, const PoolOptions& options,
            bool take_maximum) {
  require_axes(op, input, 4, "the input", image_axes);
  const auto slide = [&](std::int64_t side, int size, int stride, int padding) {
    const Slide result = checked(op, {side, size, stride == 0 ? size : stride, padding});
    if (padding > size / 2) fail("{}: the padding {} is more than half the window of {}", op, padding, size);
    return result;
  };
  const Shape& images = input.shape();
  const kernels::PoolShape shape{
      images[0], images[1], slide(images[2], window.height, options.stride.height, options.padding.height),
      slide(images[3], window.width, options.stride.width, options.padding.width)};
  if (images[2] * images[3] > std::numeric_limits<std::int32_t>::max()) {
    fail("{}: an image of {} x {} has 2^31 pixels or more", op, images[2], images[3]);
  }

  const Tensor x = in_layout(input, Layout::channels_last);
  const Tensor y =
      make_tensor(x.device(), {shape.batch, shape.channels, shape.rows.output(), shape.columns.output()},
                  Layout::channels_last);
  const Tensor winners = take_maximum ? Tensor::empty(y.shape(), DType::int32, x.device()) : Tensor{};
  launch(x.device(), kernels::Pool{shape, data_of(x), data_of(y), data_of<std::int32_t>(winners)});
  return record(y, {x}, [shape, winners](const Tensor& dy, Gradients& inputs) {
    inputs.write(0, [&](float* dx) {
      launch(dy.device(), kernels::PoolBackward{shape, data_of(dy), data_of<std::int32_t>(winners), dx});
    });
  });
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolve(conv_shape(x, weight, options), ConvTail::none, x, weight, bias);
}

Tensor conv2d_relu(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolve(conv_shape(x, weight, options), ConvTail::relu, x, weight, bias);
}

Tensor conv2d_relu_pool(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options) {
  const kernels::ConvShape shape = conv_shape(x, weight, options);
  const bool fused = shape.rows.output() >= 2 && shape.columns.output() >= 2 &&
                     !rounds(shape, ConvTail::relu_pool, x.device()) &&
                     kernels::backend_for(x.device()).fuses_pooling(shape, x.requires_grad());
  return fused ? convolve(shape, ConvTail::relu_pool, x, weight, bias)
               : max_pool2d(convolve(shape, ConvTail::relu, x, weight, bias), 2);
}

Tensor max_pool2d(const Tensor& x, Size2d window, const PoolOptions& options) {
  return pool("max_pool2d", x, window, options, true);
}
Tensor avg_pool2d(const Tensor& x, Size2d window, const PoolOptions& options) {
  return pool("avg_pool2d", x, window, options, false);
}

}  // namespace gradwire
