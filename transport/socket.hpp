#pragma once

#include <functional>
#include <memory>

#include <gradwire/transport.hpp>
#include "base/descriptor.hpp"

namespace gradwire {

/// A non-blocking socket, or an empty descriptor with errno set.
Descriptor open_socket(int family, int type);

using LinkFactory = std::function<std::unique_ptr<Link>(Descriptor accepted)>;

/// A listener over a socket that listens already.
std::unique_ptr<Listener> make_socket_listener(Descriptor socket, Handle handle, LinkFactory make_link);

}  // namespace gradwire
