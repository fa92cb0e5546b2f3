// Choosing among the adapters of hosts that are larger than any test machine.

#include <fmt/format.h>

#include <cstdlib>
#include <set>

#include "support/catch.hpp"
#include "support/ports.hpp"
#include "transport/rdma/choice.hpp"
#include "transport/rdma/options.hpp"

namespace gradwire::testing {
namespace {

using rdma::Port;
using enum rdma::Gid::Kind;

/// The nearest of them.
std::string chosen(const std::vector<Port>& all, const RdmaOptions& options, const rdma::Locality& locality) {
  std::string names;
  for (const Port& port : rdma::choose_ports(all, options, locality)) {
    if (port.distance == 0) names += port.name() + " ";
  }
  return names;
}

/// Two sockets, each with two PCIe switches that hold one adapter each, and a slower adapter for storage.
std::vector<Port> two_socket_host() {
  std::vector<Port> ports;
  for (int index = 0; index < 5; ++index) {
    Port& port = ports.emplace_back(infiniband_port(fmt::format("mlx5_{}", index), index + 1));
    port.numa_node = index / 2 % 2;
    port.pci_path = fmt::format("/sys/devices/pci0000:{}0/bridge{}/adapter", port.numa_node, index);
    port.gigabits_per_s = index < 4 ? 400 : 100;
  }
  return ports;
}

std::string paired(const std::vector<Port>& first, const std::vector<Port>& second, std::size_t turn = 0) {
  std::string text;
  for (const auto& [left, right] : rdma::pair_ports(first, second, turn)) {
    text +=
        fmt::format("{}#{}-{}#{} ", left.port.adapter, left.gid.index, right.port.adapter, right.gid.index);
  }
  return text;
}

TEST_CASE("a rank takes the nearest of the fastest live ports") {
  std::vector<Port> host = two_socket_host();
  CHECK(chosen(host, {}, {.numa_nodes = {0, 1}}) == "mlx5_0:1 mlx5_1:1 mlx5_2:1 mlx5_3:1 ");
  CHECK(chosen(host, {}, {.numa_nodes = {1}}) == "mlx5_2:1 mlx5_3:1 ");
  const rdma::Locality gpu{"/sys/devices/pci0000:10/bridge3/gpu", {1}};
  CHECK(chosen(host, {}, gpu) == "mlx5_3:1 ");
  host[3].state = Port::State::down;
  CHECK(chosen(host, {}, gpu) == "mlx5_2:1 ");
  host[2].state = Port::State::initializing;
  CHECK(chosen(host, {}, gpu) == "mlx5_0:1 mlx5_1:1 ");
  CHECK(chosen({roce_port("a", {}), infiniband_port("b", 1)}, {}, {}) == "b:1 ");
  CHECK_THROWS_WITH(chosen({host[2], host[3]}, {}, gpu),
                    has_text("mlx5_2:1 is waiting for a subnet manager, mlx5_3:1 is down"));
}

TEST_CASE("named ports are taken in their order, however far or slow") {
  std::vector<Port> host = two_socket_host();
  host.push_back(host[4]);
  host[5].number = 2;
  CHECK(chosen(host, {.hca = " mlx5_4:2, mlx5_0,,mlx5_4"}, {.numa_nodes = {1}}) ==
        "mlx5_4:2 mlx5_0:1 mlx5_4:1 ");
  host[4].state = Port::State::down;
  CHECK(chosen(host, {.hca = "mlx5_4"}, {}) == "mlx5_4:2 ");
  CHECK_THROWS_WITH(chosen(host, {.hca = "mlx5_0,mlx5_4:1"}, {}),
                    has_text("mlx5_4:1 is down") && has_text("Live ports: mlx5_0:1, mlx5_1:1"));
  CHECK_THROWS_WITH(chosen(host, {.hca = "mlx5"}, {}), has_text("no such port"));
}

TEST_CASE("GIDs are paired by address and RoCE version, whatever their indices") {
  const Port near =
      roce_port("a", {gid(0, "fe80::1", 64, roce_v1), gid(1, "fe80::1"), gid(2, "10.0.0.1", 24, roce_v1),
                      gid(3, "10.0.0.1", 24), gid(7, "10.9.0.1", 24), gid(9, "fd00::1")});
  const auto with = [&](std::vector<rdma::Gid> gids) {
    return paired({near}, {roce_port("b", std::move(gids))});
  };
  CHECK(with({gid(0, "fe80::2"), gid(4, "10.0.0.2", 24, roce_v1), gid(5, "10.0.0.2", 24)}) == "a#3-b#5 ");
  CHECK(with({gid(1, "10.5.0.2", 24), gid(6, "10.9.0.2", 24)}) == "a#7-b#6 ");
  CHECK(with({gid(0, "fe80::2"), gid(1, "10.5.0.2", 31)}) == "a#3-b#1 ");  // a routed fabric
  CHECK(with({gid(1, "10.5.0.2", 24), gid(2, "fd00::2")}) == "a#9-b#2 ");
  CHECK(with({gid(0, "fe80::2", 64, roce_v1), gid(1, "10.0.0.2", 24, roce_v1)}) == "a#2-b#1 ");
  CHECK(with({gid(0, "fe80::2", 64, roce_v1), gid(1, "fe80::2")}) == "a#1-b#1 ");
  CHECK(paired({near}, {infiniband_port("b", 2)}).empty());
}

TEST_CASE("ports are paired by subnet, and otherwise in order") {
  const auto on = [](const char* adapter, const char* address) {
    return roce_port(adapter, {gid(1, address, 24)});
  };
  CHECK(paired({on("a", "10.0.0.1"), on("b", "10.1.0.1")}, {on("c", "10.1.0.2"), on("d", "10.0.0.2")}) ==
        "a#1-d#1 b#1-c#1 ");
  CHECK(paired({on("a", "10.0.0.1"), on("b", "10.1.0.1")}, {on("c", "10.1.0.2"), on("d", "10.7.0.2")}) ==
        "b#1-c#1 ");
  CHECK(paired({infiniband_port("a", 1), infiniband_port("b", 2), infiniband_port("c", 3)},
               {infiniband_port("d", 4), infiniband_port("e", 5)}) == "a#0-d#0 b#0-e#0 ");
}

TEST_CASE("near ports are paired, unless only far ones share a subnet") {
  const auto ports_near = [](int node, std::vector<Port> host, bool has_planes) {
    for (std::size_t index = 0; has_planes && index < host.size(); ++index)
      host[index].gids[0].value[7] = index;
    return rdma::choose_ports(host, {}, {.numa_nodes = {node}});
  };
  const std::vector<Port> host = two_socket_host();
  CHECK(paired(ports_near(1, host, false), ports_near(0, host, false)) ==
        "mlx5_2#0-mlx5_0#0 mlx5_3#0-mlx5_1#0 ");
  CHECK(paired(ports_near(1, host, true), ports_near(0, host, true)) ==
        "mlx5_2#0-mlx5_2#0 mlx5_3#0-mlx5_3#0 mlx5_0#0-mlx5_0#0 mlx5_1#0-mlx5_1#0 ");
  std::vector<Port> damaged = host;
  damaged[0].state = Port::State::down;
  CHECK(paired(ports_near(0, host, false), ports_near(0, damaged, false)) == "mlx5_1#0-mlx5_1#0 ");
}

TEST_CASE("links take turns on more ports than one of them can use") {
  std::vector<Port> host(8);
  for (int index = 0; index < 8; ++index) host[index] = infiniband_port(std::to_string(index), index + 1);
  CHECK(paired(host, host, 0) == "0#0-0#0 1#0-1#0 2#0-2#0 3#0-3#0 ");
  CHECK(paired(host, host, 1) == "4#0-4#0 5#0-5#0 6#0-6#0 7#0-7#0 ");
}

// NOLINTBEGIN(concurrency-mt-unsafe): this test has one thread
TEST_CASE("RDMA options come before their variables, and bad ones are named") {
  setenv("GRADWIRE_PARTITION_KEY", "0x8001", 1);
  CHECK(rdma::complete({}).partition_key == 0x8001);
  CHECK(rdma::complete({.partition_key = 2}).partition_key == 2);
  setenv("GRADWIRE_PARTITION_KEY", "0x10000", 1);
  CHECK_THROWS_WITH(rdma::complete({}), has_text("GRADWIRE_PARTITION_KEY is 65536"));
  unsetenv("GRADWIRE_PARTITION_KEY");
  CHECK_THROWS_WITH(rdma::complete({.service_level = 16}),
                    has_text("service_level is 16, but must be 0 to 15"));
  CHECK_THROWS_WITH(rdma::complete({.retry_timeout = std::chrono::seconds(0)}), has_text("retry_timeout"));
  for (const char* hca : {"mlx5_0:", "mlx5_0:0", "mlx5_0:one", ":1", "mlx5_0:1:2"}) {
    CHECK_THROWS_WITH(rdma::complete({.hca = hca}), has_text("GRADWIRE_HCA") && has_text(hca));
  }
  CHECK(!rdma::complete({.hca = ""}).hca);
  CHECK_THROWS_WITH(rdma::Locality::find("ffff:ff:1f.7"), has_text("no such device"));
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace gradwire::testing
