#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/clock.hpp"

namespace gradwire::bench {

template <class Action>
double seconds_for(const Action& action) {
  const Instant start = Clock::now();
  action();
  return to_seconds(Clock::now() - start);
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace gradwire::bench
