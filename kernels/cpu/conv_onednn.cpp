#include "base/fail.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/conv.hpp"
#include "kernels/cpu/onednn.hpp"

namespace gradwire::kernels::cpu {
namespace {

using dnnl::memory;
using Format = memory::format_tag;

/// One convolution in oneDNN's terms. It multiplies numbers of type T, and its results are floats.
template <class T>
class Convolution : OneDnn {
 public:
  explicit Convolution(const ConvShape& shape)
      : x_{shape.batch, shape.inputs, shape.rows.input, shape.columns.input},
        y_{shape.batch, shape.outputs, shape.rows.output(), shape.columns.output()},
        filters_{shape.outputs, shape.inputs, shape.rows.window, shape.columns.window},
        strides_{shape.rows.stride, shape.columns.stride},
        padding_{shape.rows.padding, shape.columns.padding} {}

  template <class Kernel>
  void forward(const Kernel& conv) {
    const memory::desc bias = conv.bias != nullptr ? layout<float>({filters_[0]}, Format::x) : memory::desc{};
    const auto plan = forward_plan(bias);
    execute(plan, {{DNNL_ARG_SRC, wrap(layout<T>(x_), conv.x)},
                   {DNNL_ARG_WEIGHTS, arranged(conv.weight, plan.weights_desc())},
                   {DNNL_ARG_BIAS, wrap(bias, conv.bias)},
                   {DNNL_ARG_DST, wrap(layout<float>(y_), conv.y)}});
  }

  void input_gradient(const T* dy, const float* weight, float* dx) {
    const auto plan = describe_backward<dnnl::convolution_backward_data>(
        forward_plan({}), direct, layout<float>(x_), layout<T>(filters_, Format::any), layout<T>(y_),
        strides_, padding_, padding_);
    execute(plan, {{DNNL_ARG_DIFF_DST, wrap(layout<T>(y_), dy)},
                   {DNNL_ARG_WEIGHTS, arranged(weight, plan.weights_desc())},
                   {DNNL_ARG_DIFF_SRC, wrap(layout<float>(x_), dx)}});
  }

  void weight_gradient(const T* dy, const T* x, float* dweight) {
    const auto plan = describe_backward<dnnl::convolution_backward_weights>(
        forward_plan({}), direct, layout<T>(x_), layout<float>(filters_, Format::any), layout<T>(y_),
        strides_, padding_, padding_);
    const memory blocked = scratch(plan.diff_weights_desc());
    execute(plan, {{DNNL_ARG_SRC, wrap(layout<T>(x_), x)},
                   {DNNL_ARG_DIFF_DST, wrap(layout<T>(y_), dy)},
                   {DNNL_ARG_DIFF_WEIGHTS, blocked}});
    reorder(blocked, wrap(layout<float>(filters_, Format::oihw), dweight));
  }

 private:
  static constexpr dnnl::algorithm direct = dnnl::algorithm::convolution_direct;

  template <class Element>
  static memory::desc layout(const memory::dims& extents, Format format = Format::nhwc) {
    return {extents, onednn_type<Element>, format};
  }

  [[nodiscard]] dnnl::convolution_forward::primitive_desc forward_plan(const memory::desc& bias) const {
    return describe<dnnl::convolution_forward>(dnnl::prop_kind::forward_training, direct, layout<T>(x_),
                                               layout<T>(filters_, Format::any), bias, layout<float>(y_),
                                               strides_, padding_, padding_);
  }

  memory arranged(const float* weight, const memory::desc& wanted) {
    memory result = scratch(wanted);
    reorder(wrap(layout<float>(filters_, Format::oihw), weight), result);
    return result;
  }

  memory::dims x_;
  memory::dims y_;
  memory::dims filters_;
  memory::dims strides_;
  memory::dims padding_;
};

template <class T, class Kernel>
void forward(const Kernel& conv, bool relu) try {
  Convolution<T>(conv.shape).forward(conv);
  // oneDNN's own ReLU would turn NaN into zero.
  if (relu) run(Unary{unary::Relu{}, output_pixels(conv.shape) * conv.shape.outputs, conv.y, conv.y});
} catch (const dnnl::error& error) {
  fail<Error>("conv2d: oneDNN {}", error.what());
}

template <class T, class Kernel>
void backward(const Kernel& conv) try {
  if (conv.dweight != nullptr) Convolution<T>(conv.shape).weight_gradient(conv.dy, conv.x, conv.dweight);
  if (conv.dx != nullptr) Convolution<T>(conv.shape).input_gradient(conv.dy, conv.weight, conv.dx);
} catch (const dnnl::error& error) {
  fail<Error>("conv2d's gradient: oneDNN {}", error.what());
}

}  // namespace

void convolve_with_onednn(const Conv& conv) { forward<float>(conv, conv.tail == ConvTail::relu); }

void convolve_with_onednn(const ConvBackward& conv) {
  backward<float>(conv);
  sum_bias_gradient(conv);
}

void convolve_with_onednn(const ConvBf16& conv) { forward<BFloat16>(conv, conv.relu); }
void convolve_with_onednn(const ConvBf16Backward& conv) { backward<BFloat16>(conv); }

}  // namespace gradwire::kernels::cpu
