#pragma once

// What goes wrong on a path, in words for an operator: the symptom, both ends, the likely cause, the next
// step.

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>

#include "transport/verbs/path.hpp"

namespace gradwire::verbs {

/// What an adapter's event means for a link.
enum class Gravity : std::uint8_t {
  routine,
  disruptive,  ///< The link may well survive it.
  fatal,
};

Gravity gravity_of(ibv_event_type event);

std::string explain_event(ibv_event_type event, const Path& path);
std::string explain_status(ibv_wc_status status, std::uint32_t vendor_error, const Path& path);

/// Work was posted, and the adapter has reported neither success nor failure.
std::string explain_silence(Duration waited, const Path& path);

/// The kernel refused to address the far end, with the error `cause`.
std::string explain_no_route(const std::string& cause, const Path& path);

std::string explain_lost_probe(bool small_one_passed, const Path& path);

}  // namespace gradwire::verbs
