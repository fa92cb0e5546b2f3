#pragma once

// The transport of a user's module. Its path only ever comes from this process's own settings: peers learn
// the transport's name, and nothing is loaded by that.

#include <memory>
#include <string>
#include <string_view>

#include "transport/catalogue.hpp"

namespace gradwire {

/// Whether a choice of transport is the path of a module, and not a name.
inline bool is_module_path(std::string_view choice) { return choice.find('/') != std::string_view::npos; }

/// Loads the module for good, and returns a path to it that holds in any working folder. Throws
/// InvalidArgument if it is missing, no module, or built for another gradwire.
std::string load_user_module(std::string_view path);

/// Throws as open_transport does.
std::unique_ptr<Transport> open_user_transport(std::string_view path, const TransportSetup& setup);

}  // namespace gradwire
