#pragma once

#include <memory>

#include <gradwire/transport.hpp>

namespace gradwire {

/// Shared memory between processes of one network namespace. A send from registered memory is read where it
/// lies; any other is copied through a ring of slots.
std::unique_ptr<Transport> make_shm_transport();

}  // namespace gradwire
