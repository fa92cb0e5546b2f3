#pragma once

#include <string_view>

namespace gradwire {

/// What follows a space in a handle is a secret, and stays out of messages.
inline std::string_view printable_part(std::string_view handle) { return handle.substr(0, handle.find(' ')); }

}  // namespace gradwire
