#pragma once

#include "transport/tcp/address.hpp"

namespace gradwire::nccl {

/// Where this rank listens for its peers; docs/nccl-plugin.md has the order. Throws InvalidArgument.
Address choose_local_address();

}  // namespace gradwire::nccl
