#include "kernels/cpu/cores.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

#include "base/host.hpp"

namespace gradwire::kernels {
namespace {

constexpr int unlimited = std::numeric_limits<int>::max();

/// The tightest `cpu.max` on the way from this process's cgroup to the root, in whole cores.
int cgroup_quota() {
  std::ifstream membership("/proc/self/cgroup");
  std::filesystem::path group;
  for (std::string line; std::getline(membership, line);) {
    if (line.starts_with("0::/")) group = line.substr(4);
  }
  int cores = unlimited;
  for (;; group = group.parent_path()) {
    std::ifstream limit("/sys/fs/cgroup" / group / "cpu.max");
    long quota = 0;
    long period = 0;
    if (limit >> quota >> period && period > 0) cores = std::min(cores, static_cast<int>(quota / period));
    if (!group.has_relative_path()) return cores;
  }
}

}  // namespace

int usable_cores() { return std::clamp(cgroup_quota(), 1, static_cast<int>(allowed_cores().size())); }

}  // namespace gradwire::kernels
