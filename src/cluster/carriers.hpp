#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "transport/tcp/address.hpp"
#include "transport/transport.hpp"

namespace gradwire {

/// A transport that works in this process, with its listener.
struct Carrier {
  std::unique_ptr<Transport> transport;
  std::unique_ptr<Listener> listener;
  /// False for TCP where another transport was named: it then has the control messages only.
  bool carries_payloads = true;
};

/// Throws InvalidArgument unless `choice` is "auto" or a transport's name.
void check_transport_name(std::string_view choice);

/// The transports that `choice` allows, best first. The last is TCP on `local`.
/// "auto" passes over one that cannot work here; a named one throws.
std::vector<Carrier> open_carriers(std::string_view choice, const Address& local);

}  // namespace gradwire
