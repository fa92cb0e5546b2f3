#pragma once

#include <cstdint>
#include <memory>

#include <gradwire/transport.hpp>
#include "transport/rdma/side_line.hpp"
#include "transport/ucx/context.hpp"

namespace gradwire::ucx {

enum class Role : std::uint8_t { dialler, acceptor };

/// Sets a link up over `side`, and keeps that to hear of the peer's end. An acceptor takes nothing from UCX
/// until it has been greeted.
std::unique_ptr<Link> make_link(std::shared_ptr<const Context> context, rdma::SideLine side, Role role);

}  // namespace gradwire::ucx
