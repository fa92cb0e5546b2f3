#include "train/storage/state_copy.hpp"

#include "tensor/impl.hpp"
#include "tensor/transfer.hpp"

namespace gradwire::train {

const std::vector<NamedTensor>& StateCopy::of(std::span<const NamedTensor> tensors) {
  copies_.resize(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const auto& [name, tensor] = tensors[index];
    NamedTensor& copy = copies_[index];
    if (!copy.tensor.defined() || copy.name != name) copy = {name, make_like(tensor, Device::cpu())};
    overwrite(copy.tensor, tensor);
  }
  return copies_;
}

}  // namespace gradwire::train
