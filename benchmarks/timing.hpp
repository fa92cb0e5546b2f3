#pragma once

#include "base/clock.hpp"
#include "diagnose/median.hpp"

namespace gradwire::bench {

using diagnose::median;

template <class Action>
double seconds_for(const Action& action) {
  const Instant start = Clock::now();
  action();
  return to_seconds(Clock::now() - start);
}

}  // namespace gradwire::bench
