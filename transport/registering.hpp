#pragma once

#include <memory>

#include <gradwire/log.hpp>
#include <gradwire/transport.hpp>

namespace gradwire {

/// `register_memory`, but null also if it fails, which costs only speed and is logged at `level`.
GRADWIRE_API std::unique_ptr<Registration> try_to_register(Transport& transport, const Region& region,
                                                           LogLevel level);

}  // namespace gradwire
