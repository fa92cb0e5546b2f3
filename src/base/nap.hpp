#pragma once

#include <algorithm>
#include <chrono>

#include "base/clock.hpp"

namespace gradwire {

inline constexpr Duration shortest_nap = std::chrono::microseconds{30};

/// A GPU wakes nobody, so it is asked again after a nap. That grows with the wait, and adds little to it.
constexpr Duration nap_after(Duration waited) {
  return std::clamp<Duration>(waited / 128, shortest_nap, std::chrono::milliseconds{2});
}

}  // namespace gradwire
