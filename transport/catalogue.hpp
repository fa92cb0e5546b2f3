#pragma once

// Our transports, by name. Those that need a library of the system are modules, loaded when asked for.

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/rdma_options.hpp>

#include <gradwire/transport.hpp>
#include "base/module.hpp"
#include "transport/rdma/port.hpp"
#include "transport/tcp/address.hpp"
#include "transport/tcp/exposure.hpp"

namespace gradwire {

/// Best first.
inline constexpr std::array<std::string_view, 4> transport_names{"shm", "verbs", "ucx", "tcp"};

struct TransportSetup {
  /// Where sockets listen. RDMA links are set up over TCP, and find their own addresses.
  Address local;
  /// As rdma::complete() gives them.
  RdmaOptions rdma;
  Exposure exposure;
};

/// What a module of ours offers, through `extern "C" const TransportModule* gradwire_transport_module()`.
class TransportModule {
 public:
  virtual ~TransportModule() = default;

  [[nodiscard]] virtual std::unique_ptr<Transport> open(const TransportSetup& setup) const = 0;

  /// The library behind it, such as "UCX 1.13.1".
  [[nodiscard]] virtual std::string library() const = 0;

  /// The host's RDMA ports, live or not, if this module can tell.
  [[nodiscard]] virtual std::vector<rdma::Port> ports() const { return {}; }
};

/// "verbs" or "ucx". Throws Absent.
GRADWIRE_API const TransportModule& load_transport_module(std::string_view name);

/// `name` may be the path of a user's module. Throws Absent if the machine lacks the transport,
/// InvalidArgument if a setting asks for what cannot be had, and Error for any other obstacle.
GRADWIRE_API std::unique_ptr<Transport> open_transport(std::string_view name, const TransportSetup& setup);

}  // namespace gradwire
