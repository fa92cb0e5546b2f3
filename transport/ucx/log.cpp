#include "transport/ucx/log.hpp"

#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "base/log.hpp"
#include "base/settings.hpp"

namespace gradwire::ucx {
namespace {

thread_local Complaints* listening = nullptr;
bool has_log_file = false;

ucs_log_func_rc_t forward(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                          ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                          const char* format, va_list arguments) noexcept {
  // UCX's own handler writes a fatal error to stderr, and its caller relies on not coming back.
  if (level == UCS_LOG_LEVEL_FATAL) return UCS_LOG_FUNC_RC_CONTINUE;
  std::array<char, 1024> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  LogLevel ours = level <= UCS_LOG_LEVEL_INFO ? LogLevel::info : LogLevel::debug;
  if (level <= UCS_LOG_LEVEL_WARN) {
    ours =
        listening != nullptr && listening->absorb(level, text.data()) ? LogLevel::debug : LogLevel::warning;
  }
  if (has_log_file) return UCS_LOG_FUNC_RC_CONTINUE;
  log(ours, "UCX: {}", text.data());
  return UCS_LOG_FUNC_RC_STOP;
}

}  // namespace

void adopt_log() {
  has_log_file = environment("UCX_LOG_FILE").has_value();
  ucs_log_push_handler(forward);
}

Complaints::Complaints(Warnings warnings) : outer_(std::exchange(listening, this)), warnings_(warnings) {}

Complaints::~Complaints() { listening = outer_; }

bool Complaints::absorb(ucs_log_level_t level, std::string_view text) {
  // UCX says this of our settings for transports that it does not use here.
  if (level == UCS_LOG_LEVEL_WARN)
    return warnings_ == Warnings::are_expected || text.starts_with("invalid configuration");
  if (first_.empty()) first_ = text;
  return true;
}

std::string Complaints::explain(ucs_status_t status) const {
  return first_.empty() ? ucs_status_string(status)
                        : fmt::format("{} ({})", ucs_status_string(status), first_);
}

}  // namespace gradwire::ucx
