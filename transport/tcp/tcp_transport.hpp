#pragma once

#include <memory>

#include <gradwire/error.hpp>

#include <gradwire/transport.hpp>
#include "transport/tcp/address.hpp"
#include "transport/tcp/exposure.hpp"

namespace gradwire {

/// Somebody else listens on the port.
class PortInUse : public Error {
 public:
  using Error::Error;
};

/// TCP over IPv4 or IPv6. It listens on `local`, where port 0 is any free one that `exposure` allows. A
/// handle is an address as text.
GRADWIRE_API std::unique_ptr<Transport> make_tcp_transport(const Address& local,
                                                           const Exposure& exposure = {});

}  // namespace gradwire
