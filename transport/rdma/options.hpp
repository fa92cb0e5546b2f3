#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gradwire/export.hpp>
#include <gradwire/rdma_options.hpp>

namespace gradwire::rdma {

/// Fills in from the environment what is unset, and checks it all. Afterwards `retry_timeout` is set, and
/// `hca` is unset or names something. Throws InvalidArgument.
GRADWIRE_API RdmaOptions complete(RdmaOptions options);

/// One entry of RdmaOptions::hca.
struct PortName {
  std::string adapter;
  /// 0 stands for all of the adapter's.
  int port = 0;
};

/// Reads "mlx5_0:1,mlx5_1". Throws InvalidArgument.
GRADWIRE_API std::vector<PortName> parse_port_names(std::string_view list);

}  // namespace gradwire::rdma
