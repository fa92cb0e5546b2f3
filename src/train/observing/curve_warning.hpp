#pragma once

#include <exception>
#include <utility>

#include "base/log.hpp"

namespace gradwire::train {

/// A run matters more than its curves, so a writer that fails warns once, and goes on.
class CurveWarning {
 public:
  void give(const std::exception& cause) {
    if (!std::exchange(is_given_, true))
      log(LogLevel::warning, "TensorBoard's curves may stay incomplete: {}", cause.what());
  }

 private:
  bool is_given_ = false;
};

}  // namespace gradwire::train
