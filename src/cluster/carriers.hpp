#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "transport/catalogue.hpp"

namespace gradwire {

/// A transport that works in this process, with its listener.
struct Carrier {
  std::unique_ptr<Transport> transport;
  std::unique_ptr<Listener> listener;
  /// False for TCP where another transport was named: it then has the control messages only.
  bool carries_payloads = true;
};

/// A transport that was wanted, and does not work in this process.
struct Omission {
  std::string transport;
  std::string reason;
  /// The machine has nothing of the kind, rather than something broken.
  bool absent = false;
};

/// Throws InvalidArgument unless `choice` is "auto", "rdma", a transport's name or a module's path.
void check_transport_name(std::string_view choice);

/// The transports that `choice` allows, best first; the last is TCP. A named one that cannot work throws.
/// "auto" and "rdma" add it to `omissions`, since only the whole roster shows whether that matters.
GRADWIRE_API std::vector<Carrier> open_carriers(std::string_view choice, const TransportSetup& setup,
                                                std::vector<Omission>& omissions);

}  // namespace gradwire
