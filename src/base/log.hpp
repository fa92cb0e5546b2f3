#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include <gradwire/log.hpp>

namespace gradwire {

GRADWIRE_API bool log_enabled(LogLevel level);
GRADWIRE_API void write_log(LogLevel level, std::string_view message) noexcept;

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (log_enabled(level)) write_log(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gradwire
