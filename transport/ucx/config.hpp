#pragma once

#include <ucp/api/ucp.h>

#include <gradwire/rdma_options.hpp>

#include "base/owned.hpp"

namespace gradwire::ucx {

using Config = Owned<ucp_config_t, ucp_config_release>;

/// gradwire's defaults, then the user's UCX_ variables, then `options`: the later wins. Throws
/// InvalidArgument.
Config make_config(const RdmaOptions& options);

}  // namespace gradwire::ucx
