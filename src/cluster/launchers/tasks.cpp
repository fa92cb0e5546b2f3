#include "base/fail.hpp"
#include "base/settings.hpp"
#include "cluster/launchers/readers.hpp"

namespace gradwire::launchers {
namespace {

// It may be meant, as in a sweep, or have been inherited from a container's or a shell's environment.
std::string lone_task_warning(const char* launcher) {
  return fmt::format(
      "{} has started several tasks, but WORLD_SIZE is 1, so each is a job of its own. To make one job of "
      "them, set WORLD_SIZE to the number of workers",
      launcher);
}

}  // namespace

std::optional<std::string> master_address(const Surroundings& around) {
  return around.address("MASTER_ADDR", "MASTER_PORT");
}

Launch::Host host_at_master(const Surroundings& around) {
  return around.text("TORCHELASTIC_USE_AGENT_STORE") == "True" ? Launch::Host::torch_store
                                                               : Launch::Host::rank_0;
}

Launch seat_task(const Surroundings& around, const char* launcher, const char* index, const char* count) {
  if (around.text(name_of(Setting::role)) == "evaluator")
    return {.launcher = launcher, .role = Role::evaluator};
  const char* servers_name = name_of(Setting::servers);
  const int servers = around.number(servers_name).value_or(0);
  const std::optional<int> wanted = around.number("WORLD_SIZE", 1);
  const int task = count != nullptr ? around.index(index, count) : *around.number(index);
  if (wanted == 1 && servers == 0) {
    const bool is_one_of_several = task > 0 || (count != nullptr && around.number(count) > 1);
    return {.launcher = launcher,
            .rank = 0,
            .size = 1,
            .warning_if_alone = is_one_of_several ? lone_task_warning(launcher) : ""};
  }

  if (count == nullptr && !wanted) {
    fail(
        "{} is set, but {} does not say how many processes there are. Set WORLD_SIZE to the number of "
        "workers",
        index, launcher);
  }
  const int workers = count != nullptr ? *around.number(count) - servers : *wanted;
  if (workers < 1)
    fail("{} is {} and {} is {}, which leaves no worker", count, workers + servers, servers_name, servers);
  if (wanted && wanted != workers) {
    fail("WORLD_SIZE is {}, but {} is {} and {} is {}, which makes {} workers", *wanted, count,
         workers + servers, servers_name, servers, workers);
  }
  if (task - workers >= servers) {
    fail("{} is {}, but counts from 0, and WORLD_SIZE is {} and {} is {}", index, task, workers, servers_name,
         servers);
  }
  const bool is_server = task >= workers;
  return {.launcher = launcher,
          .role = is_server ? Role::server : Role::worker,
          .rank = is_server ? task - workers : task,
          .size = workers,
          .servers = servers > 0 ? std::optional(servers) : std::nullopt,
          .address = master_address(around)};
}

bool is_alone(const Launch& launch) { return launch.size.value_or(1) == 1 && !launch.servers; }

}  // namespace gradwire::launchers
