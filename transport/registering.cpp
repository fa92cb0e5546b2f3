#include "transport/registering.hpp"

#include <gradwire/error.hpp>

#include "base/log.hpp"

namespace gradwire {

std::unique_ptr<Registration> try_to_register(Transport& transport, const Region& region, LogLevel level) {
  try {
    return transport.register_memory(region);
  } catch (const Error& error) {
    log(level, "{} will copy {} bytes of memory that it was meant to move in place: {}", transport.name(),
        region.bytes.size(), error.what());
    return nullptr;
  }
}

}  // namespace gradwire
