#pragma once

#include <memory>

#include "transport/rdma/side_line.hpp"
#include "transport/verbs/fabric.hpp"

namespace gradwire::verbs {

/// It rises with any change to notes.proto, frames.hpp or the credits.
inline constexpr std::uint32_t protocol_version = 2;

/// A link that is set up over `notes`, and keeps that in order to learn when the peer is gone.
std::unique_ptr<Link> make_link(std::shared_ptr<Fabric> fabric, rdma::SideLine notes, bool has_dialled);

}  // namespace gradwire::verbs
