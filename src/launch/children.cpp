#include "launch/children.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "launch/posix.hpp"

namespace gradwire::launch {

using namespace std::chrono_literals;

void adopt_orphans() { checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans"); }

std::vector<pid_t> list_children() {
  std::vector<pid_t> children;
  if (!has_child(P_ALL, 0)) return children;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", no_proc)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0 && has_child(P_PID, pid)) children.push_back(pid);
  }
  return children;
}

bool has_child(idtype_t kind, pid_t id) {
  siginfo_t info{};
  return ::waitid(kind, static_cast<id_t>(id), &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// One generation a round. A child's pid cannot be reused until we reap it, so no stranger is ever hit.
void kill_children(std::span<const pid_t> spared) {
  // A process that is stuck in a driver, or that became another user's, is beyond us.
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (std::chrono::steady_clock::now() < deadline) {
    std::vector<pid_t> children = list_children();
    std::erase_if(children, [&](pid_t pid) { return std::ranges::count(spared, pid) > 0; });
    if (children.empty()) return;
    for (const pid_t pid : children) ::kill(pid, SIGKILL);
    std::this_thread::sleep_for(5ms);
    for (const pid_t pid : children) ::waitpid(pid, nullptr, WNOHANG);
  }
}

}  // namespace gradwire::launch
