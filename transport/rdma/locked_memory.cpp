#include "transport/rdma/locked_memory.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>

#include <cstdint>
#include <fstream>

namespace gradwire::rdma {
namespace {

std::uint64_t process_status(std::string_view field, int base) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stoull(line.substr(field.size()), nullptr, base);
  }
  return 0;
}

// In a user namespace, as under rootless containers, the capability shows but does not count.
bool is_exempt() {
  std::uint64_t inside = 0;
  std::uint64_t outside = 0;
  std::uint64_t count = UINT32_MAX;
  std::ifstream("/proc/self/uid_map") >> inside >> outside >> count;
  return count == UINT32_MAX && (process_status("CapEff:", 16) >> CAP_IPC_LOCK & 1U) != 0;
}

}  // namespace

std::optional<std::size_t> locked_memory_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || is_exempt()) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

std::string locked_memory_remedy() {
  return "Raise it with `ulimit -l unlimited`, `memlock` in /etc/security/limits.conf, LimitMEMLOCK=infinity "
         "in the scheduler's systemd unit, or `--ulimit memlock=-1` for Docker";
}

std::string explain_locked_memory(std::size_t bytes) {
  const std::optional<std::size_t> limit = locked_memory_limit();
  if (!limit) return "";
  return fmt::format("the locked-memory limit is {} KiB, and at least {} KiB are needed. {}", *limit / 1024,
                     process_status("VmPin:", 10) + (bytes + 1023) / 1024, locked_memory_remedy());
}

}  // namespace gradwire::rdma
