#include <unordered_map>
#include <vector>

#include "base/fail.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/conv.hpp"
#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/onednn.hpp"
#include "kernels/cpu/signal_shield.hpp"

namespace gradwire::kernels::cpu {
namespace {

using dnnl::memory;
using Format = memory::format_tag;

const dnnl::engine& engine() {
  // Never destroyed, like the back end.
  static const auto* const instance = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *instance;
}

memory::desc floats(const memory::dims& extents, Format format) {
  return {extents, memory::data_type::f32, format};
}

memory wrap(const memory::desc& layout, const float* data) {
  return {layout, engine(), const_cast<float*>(data)};  // NOLINT(*-const-cast): oneDNN has no const memory
}

/// One convolution in oneDNN's terms. oneDNN caches the primitives; their working memory comes from our
/// cache.
class Convolution {
 public:
  explicit Convolution(const ConvShape& shape)
      : x_(floats({shape.batch, shape.inputs, shape.rows.input, shape.columns.input}, Format::nhwc)),
        y_(floats({shape.batch, shape.outputs, shape.rows.output(), shape.columns.output()}, Format::nhwc)),
        filters_{shape.outputs, shape.inputs, shape.rows.window, shape.columns.window},
        strides_{shape.rows.stride, shape.columns.stride},
        padding_{shape.rows.padding, shape.columns.padding} {
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  }

  void forward(const Conv& conv) {
    const memory::desc bias = conv.bias != nullptr ? floats({filters_[0]}, Format::x) : memory::desc{};
    const auto plan = forward_plan(bias);
    execute(plan, {{DNNL_ARG_SRC, wrap(x_, conv.x)},
                   {DNNL_ARG_WEIGHTS, arranged(conv.weight, plan.weights_desc())},
                   {DNNL_ARG_BIAS, wrap(bias, conv.bias)},
                   {DNNL_ARG_DST, wrap(y_, conv.y)}});
  }

  void input_gradient(const ConvBackward& conv) {
    const auto plan = describe_backward<dnnl::convolution_backward_data>(
        engine(), attributes_, forward_plan({}), direct, x_, any_filters(), y_, strides_, padding_, padding_);
    execute(plan, {{DNNL_ARG_DIFF_DST, wrap(y_, conv.dy)},
                   {DNNL_ARG_WEIGHTS, arranged(conv.weight, plan.weights_desc())},
                   {DNNL_ARG_DIFF_SRC, wrap(x_, conv.dx)}});
  }

  void weight_gradient(const ConvBackward& conv) {
    const auto plan = describe_backward<dnnl::convolution_backward_weights>(
        engine(), attributes_, forward_plan({}), direct, x_, any_filters(), y_, strides_, padding_, padding_);
    const memory dweight = scratch(plan.diff_weights_desc());
    execute(plan, {{DNNL_ARG_SRC, wrap(x_, conv.x)},
                   {DNNL_ARG_DIFF_DST, wrap(y_, conv.dy)},
                   {DNNL_ARG_DIFF_WEIGHTS, dweight}});
    reorder(dweight, wrap(floats(filters_, Format::oihw), conv.dweight));
  }

 private:
  static constexpr dnnl::algorithm direct = dnnl::algorithm::convolution_direct;

  [[nodiscard]] memory::desc any_filters() const { return floats(filters_, Format::any); }

  [[nodiscard]] dnnl::convolution_forward::primitive_desc forward_plan(const memory::desc& bias) const {
    return describe_forward<dnnl::convolution_forward>(engine(), attributes_,
                                                       dnnl::prop_kind::forward_training, direct, x_,
                                                       any_filters(), bias, y_, strides_, padding_, padding_);
  }

  memory scratch(const memory::desc& layout) {
    return {layout, engine(), blocks_.emplace_back(allocate_block(layout.get_size())).get()};
  }

  memory arranged(const float* weight, const memory::desc& layout) {
    memory result = scratch(layout);
    reorder(wrap(floats(filters_, Format::oihw), weight), result);
    return result;
  }

  void reorder(const memory& from, const memory& to) {
    execute(dnnl::reorder::primitive_desc(from, to, attributes_), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  void execute(const dnnl::primitive_desc_base& plan, std::unordered_map<int, memory> arguments) {
    arguments.emplace(DNNL_ARG_SCRATCHPAD, scratch(plan.scratchpad_desc()));
    const dnnl::primitive primitive(plan.get());
    const SignalShield shield;  // some convolutions are products
    primitive.execute(stream_, arguments);
    stream_.wait();
  }

  memory::desc x_;
  memory::desc y_;
  memory::dims filters_;
  memory::dims strides_;
  memory::dims padding_;
  dnnl::primitive_attr attributes_;
  dnnl::stream stream_{engine()};
  std::vector<std::shared_ptr<std::byte>> blocks_;
};

Index output_pixels(const ConvShape& shape) {
  return shape.batch * shape.rows.output() * shape.columns.output();
}

}  // namespace

void convolve_with_onednn(const Conv& conv) try {
  Convolution(conv.shape).forward(conv);
  // oneDNN's own ReLU would turn NaN into zero.
  if (conv.tail == ConvTail::relu) {
    run(Unary{unary::Relu{}, output_pixels(conv.shape) * conv.shape.outputs, conv.y, conv.y});
  }
} catch (const dnnl::error& error) {
  fail<Error>("conv2d: oneDNN {}", error.what());
}

void convolve_with_onednn(const ConvBackward& conv) try {
  Convolution convolution(conv.shape);
  if (conv.dweight != nullptr) convolution.weight_gradient(conv);
  if (conv.dx != nullptr) convolution.input_gradient(conv);
  if (conv.dbias != nullptr)
    run(Sum{{1, output_pixels(conv.shape), conv.shape.outputs}, 1, conv.dy, conv.dbias});
} catch (const dnnl::error& error) {
  fail<Error>("conv2d's gradient: oneDNN {}", error.what());
}

}  // namespace gradwire::kernels::cpu
