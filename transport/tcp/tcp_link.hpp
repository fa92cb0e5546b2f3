#pragma once

#include <memory>

#include <gradwire/transport.hpp>
#include "base/descriptor.hpp"

namespace gradwire {

/// Frames messages on a stream socket, which may still be connecting.
std::unique_ptr<Link> make_tcp_link(Descriptor socket);

}  // namespace gradwire
