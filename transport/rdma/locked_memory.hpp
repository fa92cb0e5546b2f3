#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <gradwire/export.hpp>

namespace gradwire::rdma {

/// How much memory this process may register. Empty if it has no limit, or is exempt from it.
GRADWIRE_API std::optional<std::size_t> locked_memory_limit();

/// How to lift the limit.
GRADWIRE_API std::string locked_memory_remedy();

/// Why `bytes` more could not be registered: the limit, the need and the remedy. Empty if there is no limit.
GRADWIRE_API std::string explain_locked_memory(std::size_t bytes);

}  // namespace gradwire::rdma
