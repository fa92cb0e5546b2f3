#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include <gradwire/export.hpp>

namespace gradwire {

/// Severity of a message. `off` is a threshold only.
enum class LogLevel : std::uint8_t { debug, info, warning, error, off };

/// Receives one message at a time, from any thread, without a line end. Heartbeats wait while it runs, so it
/// must return promptly and must not call a communicator.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

/// Sends the process's gradwire messages to `sink`. An empty sink restores the default, standard error.
GRADWIRE_API void set_log_sink(LogSink sink);

/// Drops messages below `level`. Until this is called, GRADWIRE_LOG decides, and its default is `warning`.
GRADWIRE_API void set_log_level(LogLevel level);

}  // namespace gradwire
