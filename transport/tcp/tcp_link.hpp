#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "transport/transport.hpp"

namespace gradwire {

/// Frames messages on a stream socket, which may still be connecting.
std::unique_ptr<Link> make_tcp_link(Descriptor socket);

}  // namespace gradwire
