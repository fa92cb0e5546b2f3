#include "base/host.hpp"

#include <sys/utsname.h>

#include <fstream>

namespace gradwire {

std::string host_name() {
  utsname names{};
  uname(&names);
  return &names.nodename[0];
}

std::string kernel_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.empty() ? host_name() : id;
}

}  // namespace gradwire
