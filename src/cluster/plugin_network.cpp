#include "cluster/plugin_network.hpp"

namespace gradwire {

const PluginNetwork& settle_plugin_network(const std::function<PluginNetwork()>& choose) {
  // Never destroyed: NCCL's threads may still run while the process exits.
  static const auto* const settled = new PluginNetwork(choose());
  return *settled;
}

}  // namespace gradwire
