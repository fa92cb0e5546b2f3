#pragma once

#include <span>
#include <vector>

#include <gradwire/module.hpp>

namespace gradwire::train {

/// Copies of a list of tensors on the host, in memory that is used again by the next call.
class StateCopy {
 public:
  const std::vector<NamedTensor>& of(std::span<const NamedTensor> tensors);

 private:
  std::vector<NamedTensor> copies_;
};

}  // namespace gradwire::train
