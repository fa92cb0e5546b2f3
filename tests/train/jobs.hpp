#pragma once

#include <string>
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

/// A job with parameter servers.
struct Cluster {
  /// A letter for each worker, which names its host. The servers are on host "a".
  std::string hosts = "aaa";
  int servers = 2;
};

/// The same as `results_of_ranks`, for a cluster's workers.
template <class Function>
auto results_of_workers(const Cluster& cluster, const Function& rank_main) {
  const auto workers = static_cast<int>(cluster.hosts.size());
  std::vector<std::invoke_result_t<Function, gw::Communicator&>> results(workers);
  const auto body = [&](gw::Communicator& world) {
    if (world.role() == gw::Role::server) {
      gw::serve(world);
      return;
    }
    const gw::DeviceScope scope(device_for(world.rank()));
    gw::set_seed(world.rank());
    results[world.rank()] = rank_main(world);
  };
  const auto options_of = [&](int rank) {
    return gw::ConnectOptions{.host_id = std::string(1, rank < workers ? cluster.hosts[rank] : 'a')};
  };
  gw::testing::run_unlike_ranks(workers, body, options_of, cluster.servers);
  return results;
}

/// A job of one rank, on the calling thread.
inline gw::Communicator alone() {
  static const gw::DeviceScope scope(device_for(0));
  gw::set_seed(0);
  return gw::Communicator::connect({.rank = 0, .size = 1});
}
