#include "base/host.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <fstream>

namespace gradwire {

std::string host_name() {
  utsname names{};
  uname(&names);
  return &names.nodename[0];
}

std::string describe_this_process() { return fmt::format("{}, pid {}", host_name(), getpid()); }

std::string kernel_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.empty() ? host_name() : id;
}

std::vector<int> allowed_cores() {
  std::array<cpu_set_t, 8> mask{};  // one set ends at 1,024 cores
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return {0};
  std::vector<int> cores;
  for (int core = 0; core < static_cast<int>(mask.size()) * CPU_SETSIZE; ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(core);
  }
  return cores;
}

}  // namespace gradwire
