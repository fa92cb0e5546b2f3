#pragma once

#include <ucp/api/ucp.h>

#include <memory>

#include <gradwire/rdma_options.hpp>

namespace gradwire::ucx {

template <auto Release>
struct Releaser {
  void operator()(auto* object) const { Release(object); }
};

/// Owns a handle of UCX.
template <class Object, auto Release>
using Owned = std::unique_ptr<Object, Releaser<Release>>;

using Config = Owned<ucp_config_t, ucp_config_release>;

/// gradwire's defaults, then the user's UCX_ variables, then `options`: the later wins. Throws
/// InvalidArgument.
Config make_config(const RdmaOptions& options);

}  // namespace gradwire::ucx
