// Settings, a NAME=VALUE on each line without GRADWIRE_. Names of hosts are parsed and never looked up,
// and no module is loaded.

#include <cstdlib>

#include "base/settings.hpp"
#include "cluster/job_config.hpp"
#include "fuzz/target.hpp"
#include "transport/user_module.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::vector<std::string_view> lines = split(input, "\n");
  for (const SettingInfo& info : all_settings()) {
    unsetenv(info.name);
    if (info.setting == Setting::advertise) continue;  // it would be looked up
    const std::string start = std::string(info.name).substr(std::string_view("GRADWIRE_").size()) + '=';
    for (const std::string_view line : lines) {
      if (line.starts_with(start)) setenv(info.name, std::string(line.substr(start.size())).c_str(), 1);
    }
  }
  if (is_module_path(read_setting(Setting::transport))) return;
  ConnectOptions options;
  options.rank = 0;
  options.size = 2;
  const JobConfig config = JobConfig::from(options);
  expect(config.identity.rank < config.identity.size && config.identity.size <= max_ranks,
         "the job has a size");
  expect(config.peer_timeout >= Duration{} && config.stall_timeout >= Duration{}, "no timeout overflows");
}

const Named target("settings", run);

}  // namespace
}  // namespace gradwire::fuzz
