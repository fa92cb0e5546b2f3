#pragma once

#include <array>
#include <cstddef>

#include <gradwire/usage.hpp>

namespace gradwire {

/// As metrics.jsonl and Python spell it.
inline const char* bottleneck_name(Bottleneck bottleneck) {
  constexpr std::array names{"unknown", "compute", "loader", "slow_worker", "network", "one_host"};
  return names.at(static_cast<std::size_t>(bottleneck));
}

}  // namespace gradwire
