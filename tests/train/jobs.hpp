#pragma once

#include <type_traits>
#include <vector>

#include "support/ranks.hpp"
#include "train/fixtures.hpp"

/// Runs `rank_main(world)` on a thread for each rank, and returns the results by rank for the test to check.
template <class Function>
auto results_of_ranks(int size, const Function& rank_main) {
  std::vector<std::invoke_result_t<Function, gw::Communicator&>> results(size);
  gw::testing::run_ranks(size, [&](gw::Communicator& world) {
    const gw::DeviceScope scope(device_for(world.rank()));
    gw::set_seed(world.rank());  // so that only the Trainer can make the ranks' weights equal
    results[world.rank()] = rank_main(world);
  });
  return results;
}

/// A job of one rank, on the calling thread.
inline gw::Communicator alone() {
  static const gw::DeviceScope scope(device_for(0));
  gw::set_seed(0);
  return gw::Communicator::connect({.rank = 0, .size = 1});
}
