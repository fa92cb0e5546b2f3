// A launcher's variables, a NAME=VALUE on each line, and then the list of machines that LightGBM's has.

#include "cluster/launchers/readers.hpp"
#include "cluster/launchers/surroundings.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::vector<std::string_view> parts = split(input);
  launchers::Surroundings around{.read_file = [&](const char*) { return std::string(parts.back()); },
                                 .is_own_address = [](const std::string& host) { return host == "here"; }};
  for (const std::string_view line : split(parts.front(), "\n")) {
    if (const std::size_t sign = line.find('='); sign != std::string_view::npos)
      around.variables.emplace(line.substr(0, sign), line.substr(sign + 1));
  }
  const Launch launch = launchers::detect(around);
  expect(launch.rank.value_or(0) >= 0 && launch.size.value_or(1) >= 1 && launch.servers.value_or(0) >= 0,
         "the process has a place in a job");
}

const Named target("launcher", run);

}  // namespace
}  // namespace gradwire::fuzz
