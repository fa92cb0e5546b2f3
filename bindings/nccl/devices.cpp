#include "bindings/nccl/devices.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "transport/rdma/choice.hpp"
#include "transport/rdma/options.hpp"

namespace gradwire::nccl {
namespace {

constexpr int unknown_megabits_per_s = 10'000;

std::optional<Address> route_to(const std::string& host) {
  try {
    return Address::resolve({host, 1}).front().local_end_of_route();
  } catch (const Error&) {
    return std::nullopt;
  }
}

// NCCL does not tell a plugin where its ranks met, but the launcher's variables often do.
Address local_address() {
  if (const auto interface = environment(name_of(Setting::network_interface))) {
    return Address::of_interface(*interface, AF_INET);
  }
  const auto rendezvous = environment(name_of(Setting::rendezvous));
  if (const auto host = rendezvous ? HostPort::parse(*rendezvous).host : environment("MASTER_ADDR")) {
    const std::optional<Address> route = route_to(*host);
    // On the first host, its own name may mean loopback.
    if (route && (!route->is_loopback() || *host == "localhost" || Address::numeric({*host}))) return *route;
  }
  constexpr const char* beyond_any_subnet = "192.0.2.1";  // reserved for documentation; nothing is sent
  return route_to(beyond_any_subnet).value_or(*Address::numeric({"127.0.0.1"}));
}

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
  setup.takes_device_memory = true;
  for (const rdma::Port& port : ports) {
    setup.rdma.hca = port.name();
    const auto chip = std::ranges::find(ports, port.adapter, &rdma::Port::adapter) - ports.begin();
    devices.emplace_back("verbs", setup,
                         NetDevice::Description{port.adapter, port.pci_path, static_cast<std::uint64_t>(chip),
                                                port.number, static_cast<int>(port.gigabits_per_s * 1000)});
  }
  devices.front().transport();
  return devices;
}

}  // namespace

Transport& NetDevice::transport() {
  const std::scoped_lock lock(mutex_);
  if (!transport_) transport_ = open_transport(transport_name_, setup_);
  return *transport_;
}

std::deque<NetDevice> find_devices() {
  const std::string choice = read_setting(Setting::transport);
  const TransportSetup setup{local_address(), rdma::complete({})};
  if (choice == "verbs" || choice == "rdma") return rdma_devices(setup);
  if (choice != "auto" && choice != "tcp" && choice != "ucx") {
    fail("{} is \"{}\"; for NCCL, choose from auto, rdma, tcp, verbs, ucx", name_of(Setting::transport),
         choice);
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
  devices.emplace_back(choice == "ucx" ? "ucx" : "tcp", setup, describe_interface(setup.local)).transport();
  return devices;
}

}  // namespace gradwire::nccl
