#pragma once

#include <chrono>

namespace gradwire {

/// A length of time. Any std::chrono duration converts to it.
using Seconds = std::chrono::duration<double>;

}  // namespace gradwire
