#pragma once

#include <memory>

#include "transport/transport.hpp"
#include "transport/verbs/fabric.hpp"

namespace gradwire::verbs {

/// A link that is set up over the connection `tcp`, and keeps it in order to learn when the peer is gone.
std::unique_ptr<Link> make_link(std::shared_ptr<Fabric> fabric, std::unique_ptr<Link> tcp, bool has_dialled);

}  // namespace gradwire::verbs
