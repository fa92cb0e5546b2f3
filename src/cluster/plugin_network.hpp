#pragma once

#include <functional>
#include <string>

#include "transport/catalogue.hpp"

namespace gradwire {

/// What NCCL's network plugin runs over. NCCL tells a plugin nothing of the job, so a job in the same process
/// leaves its settings here.
struct PluginNetwork {
  /// As ConnectOptions::transport.
  std::string transport;
  TransportSetup setup;
};

/// The one of this process, which the first caller to succeed chooses for good.
GRADWIRE_API const PluginNetwork& settle_plugin_network(const std::function<PluginNetwork()>& choose);

}  // namespace gradwire
