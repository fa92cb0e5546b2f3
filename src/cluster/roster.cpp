#include "cluster/roster.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace gradwire {
namespace {

std::string host_name() {
  utsname names{};
  uname(&names);
  return &names.nodename[0];
}

std::string read_kernel_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.empty() ? host_name() : id;
}

// Shared memory is passed over abstract sockets, which reach as far as the network namespace.
std::string derive_host_id(const std::string& kernel_id) {
  struct stat network_namespace {};
  stat("/proc/self/ns/net", &network_namespace);
  return fmt::format("{}/{}", kernel_id, network_namespace.st_ino);
}

std::vector<bool> allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::vector<bool>(CPU_SETSIZE, true);
  std::vector<bool> cores(CPU_SETSIZE);
  for (std::size_t core = 0; core < cores.size(); ++core) cores[core] = CPU_ISSET(core, &allowed);
  return cores;
}

}  // namespace

std::string describe_this_process() { return fmt::format("{}, pid {}", host_name(), getpid()); }

Member Member::here(const std::string& host_id, const std::vector<Carrier>& carriers) {
  Member member{.process = describe_this_process(), .kernel_id = read_kernel_id(), .cores = allowed_cores()};
  member.host_id = host_id.empty() ? derive_host_id(member.kernel_id) : host_id;
  if (!carriers.empty()) member.control_handle = carriers.back().listener->handle();
  for (const Carrier& carrier : carriers) {
    if (!carrier.carries_payloads) continue;
    member.endpoints.push_back({std::string(carrier.transport->name()), carrier.listener->handle()});
  }
  return member;
}

const Handle* Member::handle_for(std::string_view transport) const {
  const auto found = std::ranges::find(endpoints, transport, &Endpoint::transport);
  return found == endpoints.end() ? nullptr : &found->handle;
}

std::string Roster::describe(int rank) const {
  return fmt::format("rank {} ({})", rank, (*this)[rank].process);
}

bool Roster::can_carry(const Transport& transport, int rank, int peer) const {
  const Member& one = (*this)[rank];
  const Member& other = (*this)[peer];
  return one.handle_for(transport.name()) != nullptr && other.handle_for(transport.name()) != nullptr &&
         (!transport.capabilities().same_host_only || one.host_id == other.host_id);
}

bool Roster::is_crowded(int rank) const {
  std::vector<bool> cores;
  std::ptrdiff_t ranks = 0;
  for (const Member& member : members) {
    if (member.kernel_id != (*this)[rank].kernel_id) continue;
    ++ranks;
    cores.resize(std::max(cores.size(), member.cores.size()));
    for (std::size_t core = 0; core < member.cores.size(); ++core)
      cores[core] = cores[core] || member.cores[core];
  }
  return ranks > std::count(cores.begin(), cores.end(), true);
}

bool Roster::all_share_memory() const {
  return std::ranges::all_of(members, [&](const Member& member) {
    return member.host_id == members[0].host_id && member.handle_for("shm") != nullptr;
  });
}

}  // namespace gradwire
