#include "train/arenas.hpp"

#include <utility>

#include "tensor/backward.hpp"

namespace gradwire::train {

Arenas::Arenas(Communicator& world, std::vector<NamedTensor> parameters)
    : parameters_(std::move(parameters)), extents_(parameters_.size()) {
  constexpr std::size_t line = 64 / sizeof(float);
  for (const NamedTensor& parameter : parameters_) tensors_.push_back(parameter.tensor);
  std::size_t elements = 0;
  for (std::size_t index = size(); index-- > 0;) {
    extents_[index] = {elements, static_cast<std::size_t>(tensors_[index].shape().elements())};
    elements = (extents_[index].end() + line - 1) / line * line;
  }
  gradients_ = std::make_shared<RegisteredMemory>(world.allocate(elements * sizeof(float)));
  weights_ = std::make_shared<Tensor>(Tensor::zeros({static_cast<std::int64_t>(elements)}));
  attach();
}

Arenas::~Arenas() {
  for (const Tensor& tensor : tensors_) place_gradient(tensor, nullptr);
}

void Arenas::attach() {
  for (std::size_t index = 0; index < size(); ++index) {
    float* const home = extents_[index].of(weights()).data();
    if (tensors_[index].values().data() != home) move_values(tensors_[index], {weights_, home});
    place_gradient(tensors_[index], {gradients_, extents_[index].of(gradients()).data()});
  }
}

}  // namespace gradwire::train
