#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "diagnose/judge.hpp"
#include "transport/rdma/locked_memory.hpp"
#include "transport/user_module.hpp"

namespace gradwire::diagnose {
namespace {

using Severity = Finding::Severity;
using Status = TransportState::Status;

// A job registers all of its gradients. Below this, those of many models do not fit.
constexpr std::int64_t ample_locked_memory = std::int64_t{1} << 30U;

// Only a warning, since spare ports are common. If the job needs the port, verbs is broken too.
std::optional<Finding> judge_port(const rdma::Port& port) {
  const auto warn = [&](const std::string& state, const std::string& remedy) {
    return Finding{Severity::warning, "port", {}, fmt::format("port {} {}", port.name(), state), "", remedy};
  };
  switch (port.state) {
    case rdma::Port::State::down:
      return warn(
          "is down",
          fmt::format(
              "Check its cable and its switch port{}. If it is a spare, nothing is needed: jobs avoid it",
              port.is_ethernet ? ", and bring its interface up (`rdma link` names it)" : " (`ibstat`)"));
    case rdma::Port::State::initializing:
      return warn("is " + port.state_text(),
                  "Start one on the fabric, such as opensm; `sminfo` shows whether one answers");
    case rdma::Port::State::unusable:
      return warn("is " + port.state_text(),
                  "Check that this user may open /dev/infiniband/*, and what `ibv_devinfo` says");
    case rdma::Port::State::active:
      break;
  }
  const auto is_routable = [](const rdma::Gid& gid) { return !rdma::is_link_local(gid.value); };
  if (!port.is_ethernet || std::ranges::any_of(port.gids, is_routable)) return std::nullopt;
  return warn("has no IP address, so its packets cannot cross a router",
              "Give its interface an address (`rdma link` names it)");
}

std::string remedy_for(const TransportState& state, const Host& host) {
  if (state.status == Status::no_module) {
    return fmt::format(
        "Install {}. If libgradwire_{}.so itself is missing, build gradwire again with that library's "
        "headers",
        state.name == "ucx" ? "UCX" : "rdma-core (libibverbs, librdmacm and the providers)", state.name);
  }
  if (is_module_path(state.name)) return "Mend what the module reports, or unset GRADWIRE_TRANSPORT";
  if (state.name == "shm")
    return "Let the process use memfd_create and Unix sockets, or set GRADWIRE_TRANSPORT=tcp";
  if (state.name == "tcp") return "Check the host's addresses and GRADWIRE_INTERFACE";
  if (host.adapters.empty()) {
    return "Load the adapter's driver until `rdma link` shows it, or unset GRADWIRE_TRANSPORT and "
           "GRADWIRE_HCA";
  }
  if (host.ports.empty()) {
    return "Install the adapter's provider (ibverbs-providers), and give a container /dev/infiniband";
  }
  return fmt::format(
      "Mend what it names, and check that GRADWIRE_HCA and GRADWIRE_GID_INDEX, if set, fit what `{}` shows",
      state.name == "ucx" ? "ucx_info -d" : "ibv_devinfo -v");
}

std::optional<Finding> judge_transport(const TransportState& state, const Host& host, bool works_elsewhere) {
  if (state.status == Status::works || state.status == Status::untried) return std::nullopt;
  const auto finding = [&](Severity severity, const std::string& circumstance) {
    return Finding{severity,     "transport",
                   {},           fmt::format("the transport {} cannot be used{}", state.name, circumstance),
                   state.reason, remedy_for(state, host)};
  };
  const bool is_verbs = state.name == "verbs";
  if (host.choice == state.name || (is_verbs && host.choice == "rdma")) {
    return finding(Severity::fault, ", although GRADWIRE_TRANSPORT asks for it");
  }
  if (state.name == "tcp") return finding(Severity::fault, "");
  if (is_verbs && host.choice == "auto") {
    if (host.names_adapters) return finding(Severity::fault, " with the adapters that GRADWIRE_HCA names");
    if (!host.adapters.empty())
      return finding(Severity::fault, ", although the kernel has " + enumerate(host.adapters));
    if (works_elsewhere)
      return finding(Severity::warning, ", although other hosts have it, so jobs come here over TCP");
  }
  if (state.status == Status::broken) return finding(Severity::warning, "");
  return std::nullopt;
}

// A container sees all of its host's GPUs in sysfs, so it is no trouble if CUDA shows only some.
void judge_gpus(const Host& host, std::vector<Finding>& findings) {
  for (const CudaGpu& gpu : host.cuda.gpus) {
    if (gpu.status != CudaGpu::Status::broken) continue;
    findings.push_back(
        {Severity::fault,
         "gpu",
         {},
         fmt::format("{} ({}) fails its check", gpu.device, gpu.name),
         gpu.reason,
         "Mend what it names, and see what `nvidia-smi` and `dmesg` say of this GPU. Until then, "
         "keep jobs from it with CUDA_VISIBLE_DEVICES"});
  }
  if (host.gpus.empty() || host.cuda.is_hidden) return;
  if (host.cuda.gpus.empty()) {
    findings.push_back({Severity::warning,
                        "gpu",
                        {},
                        "the host has an NVIDIA GPU that CUDA cannot use, so jobs compute on the CPU",
                        host.cuda.why_none,
                        "Check that `nvidia-smi` works here, that a container was given the GPU, and that "
                        "gradwire was built with CUDA"});
    return;
  }
  for (const Gpu& gpu : host.gpus) {
    if (!gpu.driver.empty()) continue;
    findings.push_back({Severity::warning,
                        "gpu",
                        {},
                        fmt::format("the GPU at {} has no driver", gpu.pci_address),
                        "",
                        "See in `dmesg` why NVIDIA's driver has not taken it"});
  }
}

/// Ranks match a module by its transport's name, wherever each host keeps it.
std::string_view meaning_of_choice(const Host& host) {
  const auto module = std::ranges::find(host.transports, host.choice, &TransportState::library);
  return is_module_path(host.choice) && module != host.transports.end() ? module->name : host.choice;
}

std::vector<Finding> judge_host(const Host& host, const std::vector<Host>& all, bool verbs_works_somewhere) {
  std::vector<Finding> findings = host.bad_settings;
  for (const TransportState& state : host.transports) {
    if (auto finding = judge_transport(state, host, verbs_works_somewhere)) findings.push_back(*finding);
  }
  for (const rdma::Port& port : host.ports) {
    if (auto finding = judge_port(port)) findings.push_back(*finding);
  }
  judge_gpus(host, findings);
  if (!host.adapters.empty() && host.locked_memory_bytes >= 0 &&
      host.locked_memory_bytes < ample_locked_memory) {
    findings.push_back(
        {Severity::warning,
         "locked_memory",
         {},
         fmt::format(
             "the locked-memory limit is {} KiB, so larger gradients are copied on their way to an adapter",
             host.locked_memory_bytes / 1024),
         "",
         rdma::locked_memory_remedy()});
  }
  if (all.size() > 1 && (host.choice == "shm" || host.module_stays_on_host)) {
    findings.push_back(
        {Severity::fault,
         "setting",
         {},
         fmt::format("GRADWIRE_TRANSPORT is {}, which does not reach other hosts", host.choice),
         "",
         "Unset it"});
  } else if (host.choice != all.front().choice && meaning_of_choice(host) != meaning_of_choice(all.front())) {
    findings.push_back({Severity::warning,
                        "setting",
                        {},
                        fmt::format("GRADWIRE_TRANSPORT is {}, but {} on {}", host.choice, all.front().choice,
                                    all.front().name),
                        "",
                        "Give all hosts the same value"});
  }
  return findings;
}

}  // namespace

std::vector<Finding> judge_hosts(const std::vector<Host>& hosts) {
  const bool verbs_works_somewhere = std::ranges::any_of(
      hosts, [](const Host& host) { return host.transport("verbs").status == Status::works; });
  std::vector<Finding> merged;
  for (int index = 0; index < std::ssize(hosts); ++index) {
    for (const Finding& finding : judge_host(hosts[index], hosts, verbs_works_somewhere)) {
      const auto same = std::ranges::find_if(merged, [&](const Finding& other) {
        return other.message == finding.message && other.remedy == finding.remedy;
      });
      std::vector<int>& concerned = (same == merged.end() ? merged.emplace_back(finding) : *same).hosts;
      if (concerned.empty() || concerned.back() != index) concerned.push_back(index);
    }
  }
  return merged;
}

}  // namespace gradwire::diagnose
