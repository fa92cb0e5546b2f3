#pragma once

#include <vector>

#include "transport/verbs/notes.pb.h"
#include "transport/verbs/path.hpp"

namespace gradwire::verbs {

wire::Offer make_offer(const std::vector<rdma::Port>& ports, std::uint32_t turn);

/// The paths of a link, which both ends find in the same order. Throws Error if there is none.
std::vector<Path> find_paths(const wire::Offer& own, const wire::Offer& theirs, bool has_dialled);

}  // namespace gradwire::verbs
