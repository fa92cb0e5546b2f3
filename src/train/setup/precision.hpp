#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include <gradwire/context.hpp>

#include "base/fail.hpp"

namespace gradwire::train {

inline void validate(std::string_view call, Precision precision) {
  if (precision > Precision::bf16) fail("{}: {} is not a Precision", call, static_cast<int>(precision));
}

/// Empty if the device multiplies in that precision.
inline std::string precision_warning(Precision precision, Device device) {
  if (precision == Precision::fp32 || has_bf16(device)) return {};
  return fmt::format("{} has no instructions for bf16, so products stay fp32",
                     device.is_cpu() ? "the CPU" : to_string(device));
}

}  // namespace gradwire::train
