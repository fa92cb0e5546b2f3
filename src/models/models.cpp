#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include <gradwire/layers.hpp>
#include <gradwire/models.hpp>

#include "base/fail.hpp"
#include "models/resnet.hpp"

namespace gradwire {
namespace {

std::unique_ptr<Module> make_mlp(const ModelOptions& options) {
  auto model = std::make_unique<Sequential>();
  model->append<Flatten>();
  model->append<Linear>(options.input.elements(), 1024);
  model->append<ReLU>();
  model->append<Linear>(1024, 1024);
  model->append<ReLU>();
  model->append<Linear>(1024, options.classes);
  return model;
}

std::unique_ptr<Module> make_cnn(const ModelOptions& options) {
  const Shape& input = options.input;
  if (input.axes() != 3 || input[1] < 4 || input[2] < 4) {
    fail("make_model: cnn needs samples of shape [channels, height, width], at least 4 x 4, not {}",
         to_string(input));
  }
  auto model = std::make_unique<Sequential>();
  std::int64_t channels = input[0];
  for (const std::int64_t outputs : {32, 64}) {
    model->append<Conv2d>(std::exchange(channels, outputs), outputs, 3, ConvOptions{.padding = 1});
    model->append<ReLU>();
    model->append<MaxPool2d>(2);
  }
  model->append<Flatten>();
  model->append<Linear>(channels * (input[1] / 4) * (input[2] / 4), 128);
  model->append<ReLU>();
  model->append<Linear>(128, options.classes);
  return model;
}

struct BuiltIn {
  std::string_view name;
  std::unique_ptr<Module> (*make)(const ModelOptions&);
};

template <ResidualBlock block, int... depths>
std::unique_ptr<Module> resnet_of(const ModelOptions& options) {
  return make_resnet(block, {depths...}, options);
}

constexpr std::array built_ins{
    BuiltIn{"mlp", make_mlp},
    BuiltIn{"cnn", make_cnn},
    BuiltIn{"resnet18", resnet_of<ResidualBlock::basic, 2, 2, 2, 2>},
    BuiltIn{"resnet34", resnet_of<ResidualBlock::basic, 3, 4, 6, 3>},
    BuiltIn{"resnet50", resnet_of<ResidualBlock::bottleneck, 3, 4, 6, 3>},
    BuiltIn{"resnet101", resnet_of<ResidualBlock::bottleneck, 3, 4, 23, 3>},
    BuiltIn{"resnet152", resnet_of<ResidualBlock::bottleneck, 3, 8, 36, 3>},
};

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  names.reserve(built_ins.size());
  for (const BuiltIn& model : built_ins) names.emplace_back(model.name);
  return names;
}

std::unique_ptr<Module> make_model(std::string_view name, const ModelOptions& options) {
  if (options.classes < 1) fail("make_model: a classifier needs at least one class, not {}", options.classes);
  if (options.input.axes() == 0 || options.input.elements() == 0) {
    fail("make_model: a sample of shape {} has no features", to_string(options.input));
  }
  for (const BuiltIn& model : built_ins) {
    if (model.name == name) return model.make(options);
  }
  fail("make_model: there is no model \"{}\"; choose from {}", name, fmt::join(model_names(), ", "));
}

}  // namespace gradwire
