#pragma once

// An RDMA port as plain data, so that choosing among ports and reporting on them needs no adapter.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gradwire/export.hpp>

namespace gradwire::rdma {

/// An IPv6 address, or an IPv4 one in the form ::ffff:a.b.c.d.
using Ip = std::array<std::uint8_t, 16>;

GRADWIRE_API bool is_ipv4(const Ip& ip);
GRADWIRE_API bool is_link_local(const Ip& ip);
GRADWIRE_API std::string to_string(const Ip& ip);

/// An entry of a port's address table.
struct GRADWIRE_API Gid {
  enum class Kind : std::uint8_t { infiniband, roce_v1, roce_v2 };

  /// "GID 3 (10.0.0.7, RoCE v2)"
  [[nodiscard]] std::string text() const;

  int index = 0;
  Kind kind = Kind::infiniband;
  Ip value{};
  /// How many leading bits of `value` name its subnet.
  int prefix_bits = 64;
  /// Its network interface, on RoCE.
  std::string interface;
};

struct GRADWIRE_API Port {
  enum class State : std::uint8_t {
    down,
    initializing,  ///< It has a link, but no subnet manager has brought it up.
    active,
    unusable,  ///< `obstacle` says why.
  };

  /// "mlx5_0:1"
  [[nodiscard]] std::string name() const;
  /// "active", "down", or a few words more.
  [[nodiscard]] std::string state_text() const;

  std::string adapter;
  int number = 1;
  State state = State::down;
  std::string obstacle;
  bool is_ethernet = false;
  double gigabits_per_s = 0;
  int mtu = 0;
  std::uint32_t max_message_bytes = 0;
  std::vector<Gid> gids;

  /// On InfiniBand: the port's address in its subnet, and that of its IPoIB interface.
  int lid = 0;
  std::optional<Ip> ipoib;
  /// Even within a subnet, as virtual functions that share a LID do.
  bool needs_global_header = false;

  /// The same for all functions and ports of one card.
  std::uint64_t adapter_guid = 0;
  /// Whether its driver registers a GPU's memory as a DMA-BUF.
  bool takes_dma_bufs = false;
  /// The adapter's place in the PCI tree, as a path under /sys/devices. Empty if it is emulated.
  std::string pci_path;
  /// -1 if unknown.
  int numa_node = -1;

  /// Among a rank's chosen ports, the nearest have 0, the next nearest 1, and so on.
  int distance = 0;
  /// Its place among all the host's ports, or among those that were named. Ports that are cabled to the same
  /// switch usually have the same.
  int position = 0;
};

}  // namespace gradwire::rdma
