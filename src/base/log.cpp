#include "base/log.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <mutex>

#include "base/settings.hpp"

namespace gradwire {
namespace {

constexpr std::array<std::string_view, 5> level_names{"debug", "info", "warning", "error", "off"};

LogLevel level_from_environment() {
  const std::string name = read_setting(Setting::log);
  const auto* const found = std::ranges::find(level_names, name);
  if (found != level_names.end()) return static_cast<LogLevel>(found - level_names.begin());
  write_log(LogLevel::warning,
            fmt::format("{} is \"{}\" and is ignored; use debug, info, warning, error or off",
                        name_of(Setting::log), name));
  return LogLevel::warning;
}

std::atomic<LogLevel>& threshold() {
  static std::atomic<LogLevel> level{level_from_environment()};
  return level;
}

struct Destination {
  std::recursive_mutex mutex;  // a sink may call back into gradwire
  LogSink sink;
};

// Never destroyed: a communicator with static lifetime still logs while the process exits.
Destination& destination() {
  static auto* const instance = new Destination;
  return *instance;
}

}  // namespace

void set_log_sink(LogSink sink) {
  const std::scoped_lock lock(destination().mutex);
  destination().sink = std::move(sink);
}

void set_log_level(LogLevel level) { threshold() = level; }

bool log_enabled(LogLevel level) { return level >= threshold(); }

void write_log(LogLevel level, std::string_view message) noexcept {
  try {
    const std::scoped_lock lock(destination().mutex);
    if (destination().sink) {
      destination().sink(level, message);
    } else {
      fmt::print(stderr, "gradwire: {}: {}\n", level_names.at(static_cast<std::size_t>(level)), message);
    }
  } catch (...) {
    // A broken sink must not take down the thread that had something to say.
  }
}

}  // namespace gradwire
