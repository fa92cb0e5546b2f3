#pragma once

#include <string_view>

#include <gradwire/error.hpp>
#include <gradwire/export.hpp>

namespace gradwire {

/// This machine lacks an optional part altogether, as a laptop lacks RDMA. That is no fault.
class GRADWIRE_API Absent : public Error {
 public:
  using Error::Error;
};

/// Loads libgradwire_`name`.so from the folder of this library, for good, and returns its symbol `entry`.
/// The host's signal handlers stay as they are. Throws Absent, with the loader's reason.
GRADWIRE_API void* load_module(std::string_view name, const char* entry);

/// The same for any file, by its path from that folder.
void* load_library(std::string_view path, const char* entry);

}  // namespace gradwire
