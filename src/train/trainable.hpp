#pragma once

#include <vector>

#include <gradwire/module.hpp>

#include "ps/embedding_bag_access.hpp"

namespace gradwire::train {

/// What a Trainer needs of a model.
struct Trainable {
  explicit Trainable(const Module& model)
      : parameters(model.parameters()), buffers(model.buffers()), bags(BagAccess::bags_of(model)) {}

  /// The parameters, and then the tables' stand-ins.
  [[nodiscard]] std::vector<Tensor> targets() const {
    std::vector<Tensor> tensors;
    tensors.reserve(parameters.size() + bags.size());
    for (const NamedTensor& parameter : parameters) tensors.push_back(parameter.tensor);
    for (const ps::NamedBag& named : bags) tensors.push_back(named.bag->stand_in);
    return tensors;
  }

  std::vector<NamedTensor> parameters;
  std::vector<NamedTensor> buffers;
  std::vector<ps::NamedBag> bags;
};

}  // namespace gradwire::train
