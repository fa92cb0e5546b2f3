#pragma once

// The update rules, over flat memory.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/device.hpp>
#include <gradwire/optimizer.hpp>

namespace gradwire {

/// Throws if a setting is out of range.
void validate(const Optimizer& optimizer);

/// "sgd" or "adamw".
std::string_view name_of(const Optimizer& optimizer);

/// The rule with all its settings.
std::string describe(const Optimizer& optimizer);

/// PyTorch's names for the arrays that the rule keeps beside each parameter. They start as zeros.
std::vector<std::string_view> state_names(const Optimizer& optimizer);

struct ParameterUpdate {
  std::span<float> weights;
  const float* gradients;
  /// In the order of `state_names`.
  std::array<float*, 2> state;
  /// Averaging and clipping in one factor, which saves them a pass over the gradients.
  float gradient_scale;
  double lr;
  /// How often these weights have been updated, this time included.
  std::int64_t updates;
  Device device;
};

void apply(const Optimizer& optimizer, const ParameterUpdate& update);

}  // namespace gradwire
