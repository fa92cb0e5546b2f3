#pragma once

// Which ports a rank uses, and which of them talks to which of a peer's.

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/rdma_options.hpp>

#include "transport/rdma/port.hpp"

namespace gradwire::rdma {

/// A rank uses at most this many ports, and a link at most `max_paths` of them.
inline constexpr std::size_t max_ports = 16;
inline constexpr std::size_t max_paths = 4;

/// Where a rank's data lives.
struct GRADWIRE_API Locality {
  /// That of the PCI device with this address, or else of the cores that the calling thread may use.
  /// Throws InvalidArgument if there is no such device.
  static Locality find(const std::optional<std::string>& pci_device);

  /// As Port::pci_path. Empty for cores.
  std::string pci_path;
  std::set<int> numa_nodes;
};

/// The ports that `options.hca` names, in its order, or else the fastest live ones, nearest first.
/// Throws InvalidArgument if the options ask for a port or GID that is not there, and Error if none is live.
GRADWIRE_API std::vector<Port> choose_ports(const std::vector<Port>& all, const RdmaOptions& options,
                                            const Locality& locality);

/// One end of a path: a port, and the GID that it uses.
struct GRADWIRE_API End {
  /// "mlx5_0:1, GID 3 (10.0.0.7, RoCE v2)"
  [[nodiscard]] std::string text() const;

  Port port;
  Gid gid;
};

/// Joins each of the `first` host's ports to at most one of the `second`'s: by their addresses, then by
/// distance, then by position. Of more than `max_paths` equal pairs, each `turn` takes others.
GRADWIRE_API std::vector<std::pair<End, End>> pair_ports(const std::vector<Port>& first,
                                                         const std::vector<Port>& second, std::size_t turn);

}  // namespace gradwire::rdma
