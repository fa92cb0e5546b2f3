#include "models/resnet.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>
#include <vector>

#include <gradwire/layers.hpp>

#include "base/fail.hpp"

namespace gradwire {
namespace {

constexpr std::int64_t stem_width = 64;

struct Filters {
  std::int64_t inputs;
  std::int64_t outputs;
  int window;
  int stride = 1;
};

/// No bias, since batch norm follows, and He's initial weights, scaled by the outputs as in torchvision.
class Convolution final : public Module {
 public:
  explicit Convolution(const Filters& filters)
      : options_{.stride = filters.stride, .padding = filters.window / 2} {
    const Shape shape{filters.outputs, filters.inputs, filters.window, filters.window};
    const auto fan_out = static_cast<float>(shape.with(1, 1).elements());
    weight_ = add_parameter("weight", Tensor::normal(shape, 0, std::sqrt(2 / fan_out)));
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const override { return conv2d(x, weight_, {}, options_); }

 private:
  ConvOptions options_;
  Tensor weight_;
};

std::vector<Filters> path_through(ResidualBlock kind, std::int64_t inputs, std::int64_t width, int stride) {
  if (kind == ResidualBlock::basic) return {{inputs, width, 3, stride}, {width, width, 3}};
  return {{inputs, width, 1}, {width, width, 3, stride}, {width, 4 * width, 1}};
}

class Block final : public Module {
 public:
  Block(const std::vector<Filters>& path, int stride, bool recomputes) : recomputes_(recomputes) {
    for (const Filters& filters : path) {
      const std::size_t number = steps_.size() + 1;
      steps_.push_back({&add<Convolution>(fmt::format("conv{}", number), filters),
                        &add<BatchNorm>(fmt::format("bn{}", number), filters.outputs)});
    }
    const Filters projection{path.front().inputs, path.back().outputs, 1, stride};
    if (stride == 1 && projection.inputs == projection.outputs) return;
    auto& downsample = add<Sequential>("downsample");
    downsample.append<Convolution>(projection);
    downsample.append<BatchNorm>(projection.outputs);
    downsample_ = &downsample;
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const override {
    return recomputes_ ? recompute([this, x] { return compute(x); }) : compute(x);
  }

 private:
  struct Step {
    const Convolution* convolution;
    const BatchNorm* norm;
  };

  [[nodiscard]] Tensor compute(const Tensor& x) const {
    const Tensor shortcut = downsample_ != nullptr ? (*downsample_)(x) : x;
    Tensor y = x;
    for (const Step& step : steps_)
      y = step.norm->forward_relu((*step.convolution)(y), &step == &steps_.back() ? shortcut : Tensor{});
    return y;
  }

  std::vector<Step> steps_;
  const Module* downsample_ = nullptr;
  bool recomputes_;
};

class ResNet final : public Module {
 public:
  ResNet(ResidualBlock kind, const std::array<int, 4>& depths, const ModelOptions& options)
      : conv1_(add<Convolution>("conv1", Filters{options.input[0], stem_width, 7, 2})),
        bn1_(add<BatchNorm>("bn1", stem_width)) {
    std::int64_t channels = stem_width;
    for (std::size_t stage = 0; stage < depths.size(); ++stage) {
      auto& blocks = add<Sequential>(fmt::format("layer{}", stage + 1));
      for (int block = 0; block < depths[stage]; ++block) {
        const int stride = stage > 0 && block == 0 ? 2 : 1;
        const std::vector<Filters> path = path_through(kind, channels, stem_width << stage, stride);
        blocks.append<Block>(path, stride, options.recompute);
        channels = path.back().outputs;
      }
      stages_[stage] = &blocks;
    }
    fc_ = &add<Linear>("fc", channels, options.classes);
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const override {
    Tensor y = max_pool2d(bn1_.forward_relu(conv1_(x)), 3, {.stride = 2, .padding = 1});
    for (const Module* stage : stages_) y = (*stage)(y);
    const Size2d whole(static_cast<int>(y.shape()[2]), static_cast<int>(y.shape()[3]));
    return (*fc_)(flatten(avg_pool2d(y, whole)));
  }

 private:
  const Convolution& conv1_;
  const BatchNorm& bn1_;
  std::array<const Module*, 4> stages_{};
  const Linear* fc_;
};

}  // namespace

std::unique_ptr<Module> make_resnet(ResidualBlock block, const std::array<int, 4>& depths,
                                    const ModelOptions& options) {
  if (options.input.axes() != 3)
    fail("make_model: a ResNet needs samples of shape [channels, height, width], not {}",
         to_string(options.input));
  return std::make_unique<ResNet>(block, depths, options);
}

}  // namespace gradwire
