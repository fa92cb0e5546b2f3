#pragma once

#include <fmt/core.h>

#include <utility>

#include <gradwire/error.hpp>

namespace gradwire {

/// Throws an error of the given kind with a formatted message.
template <class Kind = InvalidArgument, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gradwire
