#pragma once

#include <string_view>

#include <gradwire/export.hpp>

namespace gradwire {

/// The library's version, such as "0.1.0".
GRADWIRE_API std::string_view version();

}  // namespace gradwire
