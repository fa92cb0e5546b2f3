#include "bindings/nccl/devices.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "bindings/nccl/local_address.hpp"
#include "cluster/plugin_network.hpp"
#include "transport/rdma/choice.hpp"
#include "transport/rdma/options.hpp"
#include "transport/user_module.hpp"

namespace gradwire::nccl {
namespace {

constexpr int unknown_megabits_per_s = 10'000;

NetDevice::Description describe_interface(const Address& local) {
  const std::string name = local.interface_name();
  const std::filesystem::path folder = "/sys/class/net/" + name;
  int speed = 0;
  std::ifstream(folder / "speed") >> speed;
  std::error_code is_virtual;
  return {.name = name,
          .pci_path = std::filesystem::canonical(folder / "device", is_virtual),
          .megabits_per_s = speed > 0 ? speed : unknown_megabits_per_s};
}

// NCCL knows where its GPUs are, and picks among the ports itself.
std::deque<NetDevice> rdma_devices(TransportSetup setup) {
  const std::vector<rdma::Port> all = load_transport_module("verbs").ports();
  if (all.empty() && !setup.rdma.hca) throw Absent("this host has no RDMA adapter");
  std::vector<rdma::Port> ports = rdma::choose_ports(all, setup.rdma, {});
  std::ranges::sort(ports, {}, &rdma::Port::position);
  std::deque<NetDevice> devices;
  for (const rdma::Port& port : ports) {
    setup.rdma.hca = port.name();
    devices.emplace_back(
        "verbs", setup,
        NetDevice::Description{port.name(), port.pci_path, port.adapter_guid, port.number,
                               static_cast<int>(port.gigabits_per_s * 1000), port.takes_dma_bufs});
  }
  devices.front().transport();
  return devices;
}

}  // namespace

Transport& NetDevice::transport() {
  const std::scoped_lock lock(mutex_);
  if (!transport_) transport_ = open_transport(choice_, setup_);
  return *transport_;
}

std::deque<NetDevice> find_devices() {
  const auto& [choice, setup] = settle_plugin_network([] {
    return PluginNetwork{read_setting(Setting::transport),
                         {choose_local_address(), rdma::complete({}), Exposure::from({}, {})}};
  });
  if (choice == "verbs" || choice == "rdma") return rdma_devices(setup);
  if (choice != "auto" && choice != "tcp" && choice != "ucx" && !is_module_path(choice)) {
    fail("{} is \"{}\"; for NCCL, choose from auto, rdma, tcp, verbs, ucx, or give a module's path",
         name_of(Setting::transport), choice);
  }
  try {
    if (choice == "auto") return rdma_devices(setup);
  } catch (const InvalidArgument&) {
    throw;
  } catch (const Error& error) {
    const bool is_expected = dynamic_cast<const Absent*>(&error) != nullptr && !setup.rdma.hca;
    log(is_expected ? LogLevel::info : LogLevel::warning, "NCCL goes on without the transport verbs: {}",
        error.what());
  }
  std::deque<NetDevice> devices;
  devices.emplace_back(choice == "auto" ? "tcp" : choice, setup, describe_interface(setup.local)).transport();
  return devices;
}

}  // namespace gradwire::nccl
