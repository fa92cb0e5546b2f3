#include "diagnose/inspect.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <utility>

#include "base/host.hpp"
#include "base/settings.hpp"
#include "cluster/job_config.hpp"
#include "transport/rdma/locked_memory.hpp"
#include "transport/rdma/options.hpp"
#include "transport/user_module.hpp"

namespace gradwire::diagnose {
namespace {

namespace fs = std::filesystem;
using Status = TransportState::Status;

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

/// What follows `label` on the first line that starts with it.
std::string read_line(const fs::path& file, std::string_view label = "") {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(label)) return line.erase(0, line.find_first_not_of(" \t", label.size()));
  }
  return "";
}

void load_module_of(TransportState& state, Host& host) {
  try {
    const TransportModule& module = load_transport_module(state.name);
    state.library = module.library();
    if (host.ports.empty()) host.ports = module.ports();
  } catch (const Error& error) {
    const bool absent = dynamic_cast<const Absent*>(&error) != nullptr;
    state.status = state.library.empty() ? Status::no_module : absent ? Status::absent : Status::broken;
    state.reason = error.what();
  }
}

/// Empty if the transport is to be tested. TCP always is, since a job's control messages need it.
std::string reason_to_leave_out(std::string_view name, const Host& host, bool with_ucx) {
  if (name == "tcp") return "";
  if (has_fault(host.bad_settings)) return "a setting is faulty";
  if (name == host.choice) return "";
  if (host.choice != "auto" && (host.choice != "rdma" || name == "ucx")) {
    return fmt::format("{} is {}", name_of(Setting::transport), host.choice);
  }
  return name == "ucx" && !with_ucx ? "it is tried only where verbs works" : "";
}

void check_interface() {
  if (const auto name = environment(name_of(Setting::network_interface)))
    Address::of_interface(*name, AF_INET);
}

}  // namespace

Host inspect_host(const GpuCheck& check_gpu) {
  Host host{.name = host_name(),
            .choice = read_setting(Setting::transport),
            .names_adapters = environment(name_of(Setting::hca)).has_value(),
            .adapters = names_in("/sys/class/infiniband"),
            .gpus = list_gpus("/"),
            .bad_settings = check_settings()};
  if (const auto limit = rdma::locked_memory_limit())
    host.locked_memory_bytes = static_cast<std::int64_t>(*limit);
  for (const std::string_view name : transport_names) {
    TransportState& state = host.transports.emplace_back(TransportState{std::string(name)});
    if (name != "shm" && name != "tcp") load_module_of(state, host);
  }
  if (is_module_path(host.choice)) host.transports.push_back({host.choice});
  // Last, since loading UCX rewrites the code of munmap, in which CUDA's threads might be at that moment.
  host.cuda = inspect_cuda(check_gpu);
  return host;
}

Host inspect_own_settings() {
  const std::string choice = read_setting(Setting::transport);
  return {.choice = choice,
          .transports = {{is_module_path(choice) ? choice : "shm"}},
          .bad_settings = check_settings()};
}

std::vector<Finding> check_settings() {
  std::vector<Finding> findings;
  const auto add = [&](Finding::Severity severity, const std::string& message) {
    if (std::ranges::count(findings, message, &Finding::message) > 0) return;
    findings.push_back(
        {severity, "setting", {}, message, "", "Correct or unset it; docs/settings.md has the variables"});
  };
  const auto check = [&](const std::function<void()>& read) {
    try {
      read();
    } catch (const Error& error) {
      add(Finding::Severity::fault, error.what());
    }
  };
  // JobConfig stops at the first fault, so its parts are also read one by one.
  check([] { JobConfig::from({}); });
  check([] { rdma::complete({}); });
  for (const Setting time : {Setting::peer_timeout, Setting::join_timeout, Setting::stall_timeout}) {
    check([time] { read_seconds(time); });
  }
  check(check_interface);
  for (const std::string& sentence : explain_unknown_settings()) add(Finding::Severity::warning, sentence);
  return findings;
}

ConnectOptions options_to_meet_with() {
  if (!has_fault(check_settings())) return {};
  // Any valid values will do for RDMA, since only TCP is opened.
  ConnectOptions options{.transport = "tcp",
                         .rdma = {.hca = "",
                                  .gid_index = 0,
                                  .traffic_class = 0,
                                  .service_level = 0,
                                  .partition_key = 1,
                                  .retry_timeout = Seconds(1)}};
  try {
    check_interface();
  } catch (const Error&) {
    options.network_interface = "";
  }
  return options;
}

std::vector<Carrier> open_transports(Host& host, const TransportSetup& setup, bool with_ucx) {
  std::vector<Carrier> carriers;
  for (TransportState& state : host.transports) {
    if (state.status != Status::untried) continue;
    state.reason = reason_to_leave_out(state.name, host, with_ucx);
    if (!state.reason.empty()) continue;
    try {
      std::unique_ptr<Transport> transport = open_transport(state.name, setup);
      std::unique_ptr<Listener> listener = transport->listen();
      if (is_module_path(state.name)) {
        state.library = std::exchange(state.name, transport->name());
        host.module_stays_on_host = transport->capabilities().same_host_only;
      }
      carriers.push_back({std::move(transport), std::move(listener)});
      state.status = Status::works;
    } catch (const Error& error) {
      state.status = dynamic_cast<const Absent*>(&error) != nullptr ? Status::absent : Status::broken;
      state.reason = error.what();
    }
  }
  return carriers;
}

std::vector<Gpu> list_gpus(const fs::path& root) {
  constexpr std::string_view nvidia = "0x10de";
  constexpr std::string_view display_class = "0x03";
  const fs::path devices = root / "sys/bus/pci/devices";
  std::vector<Gpu> gpus;
  for (const std::string& address : names_in(devices)) {
    const fs::path device = devices / address;
    if (read_line(device / "vendor") != nvidia || !read_line(device / "class").starts_with(display_class))
      continue;
    std::error_code unbound;
    Gpu gpu{address, read_line(root / "proc/driver/nvidia/gpus" / address / "information", "Model:"),
            fs::read_symlink(device / "driver", unbound).filename()};
    if (gpu.model.empty()) gpu.model = "NVIDIA device " + read_line(device / "device");
    if (int node = 0; std::ifstream(device / "numa_node") >> node) gpu.numa_node = node;
    gpus.push_back(std::move(gpu));
  }
  return gpus;
}

}  // namespace gradwire::diagnose
