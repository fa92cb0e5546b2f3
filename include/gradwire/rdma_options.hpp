#pragma once

#include <optional>
#include <string>

#include <gradwire/seconds.hpp>

namespace gradwire {

/// For operators of an InfiniBand or RoCE fabric. The environment fills in what is left unset, and gradwire
/// chooses the rest; docs/rdma.md says how.
struct RdmaOptions {
  /// The adapters to use, each with an optional port: "mlx5_0" or "mlx5_0:1,mlx5_1:1".
  std::optional<std::string> hca;
  /// The entry of each port's GID table to use.
  std::optional<int> gid_index;
  /// 0 to 255. On RoCE this is the IP header's ToS byte: four times the DSCP.
  std::optional<int> traffic_class;
  /// 0 to 15.
  std::optional<int> service_level;
  /// The InfiniBand partition, such as 0x8001. Its top bit, for membership, is ignored.
  std::optional<int> partition_key;
  /// How long an adapter resends an unanswered packet before its link fails.
  std::optional<Seconds> retry_timeout;
  /// The PCI address, such as "0000:3b:00.0", of this rank's GPU. Adapters near it are preferred to those
  /// near the rank's cores.
  std::optional<std::string> near_pci_device;
};

}  // namespace gradwire
