#include "train/strategies/optimizer_state.hpp"

#include <fmt/core.h>

#include "nn/optimizer.hpp"

namespace gradwire::train {

std::vector<NamedTensor> name_state(const Arenas& arenas, const Optimizer& optimizer,
                                    const std::function<Tensor(std::size_t)>& count_of,
                                    const std::function<Tensor(std::size_t, std::size_t)>& part_of) {
  const std::vector<std::string_view> arrays = state_names(optimizer);
  std::vector<NamedTensor> state;
  for (std::size_t parameter = 0; parameter < arenas.size(); ++parameter) {
    const std::string& name = arenas.parameters()[parameter].name;
    state.push_back({name + "/step", count_of(parameter)});
    for (std::size_t array = 0; array < arrays.size(); ++array)
      state.push_back({fmt::format("{}/{}", name, arrays[array]), part_of(parameter, array)});
  }
  return state;
}

OptimizerState::OptimizerState(const Arenas& arenas, const Optimizer& optimizer, std::size_t elements)
    : arenas_(arenas), optimizer_(optimizer), arrays_(state_names(optimizer).size()), counts_(arenas.size()) {
  for (Tensor& array : arrays_)
    array = Tensor::zeros({static_cast<std::int64_t>(elements)}, DType::float32, arenas.device());
}

std::vector<NamedTensor> OptimizerState::named(std::span<const Tensor> wholes) {
  return name_state(
      arenas_, optimizer_,
      [&](std::size_t parameter) { return Tensor::borrow(counts().subspan(parameter, 1), {}); },
      [&](std::size_t parameter, std::size_t array) { return arenas_.part_of(wholes[array], parameter); });
}

void OptimizerState::count(const Update& update) {
  for (std::size_t index = 0; index < counts_.size(); ++index) counts_[index] += update.used[index] ? 1 : 0;
}

void OptimizerState::apply(const Update& update, std::size_t parameter, Extent extent,
                           std::size_t place) const {
  ParameterUpdate change{.weights = extent.of(arenas_.weights()),
                         .gradients = extent.of(arenas_.gradients()).data(),
                         .gradient_scale = static_cast<float>(update.gradient_scale),
                         .lr = optimizer_.lr() * update.rate_share,
                         .updates = counts_[parameter],
                         .device = arenas_.device()};
  for (std::size_t array = 0; array < arrays_.size(); ++array)
    change.state.at(array) = arrays_[array].data() + place;
  gradwire::apply(optimizer_, change);
}

}  // namespace gradwire::train
