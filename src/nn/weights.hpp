#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/module.hpp>

namespace gradwire {

using TensorsByName = std::map<std::string, Tensor>;

/// Names the first few of a file's tensors that are missing, surplus or misshapen for a model's `state`, if
/// there are any. Both may be outlines.
std::optional<std::string> misfit(const std::vector<NamedTensor>& state, const TensorsByName& stored);

}  // namespace gradwire
