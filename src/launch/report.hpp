#pragma once

#include <cstdint>

namespace gradwire::launch {

/// What a keeper tells the launcher: first the worker's pid, then its notices, and then its wait status.
struct Report {
  enum class Kind : std::uint64_t { pid, summons, era, lead, timeout, folder, status };

  Kind kind = Kind::pid;
  std::uint64_t value = 0;
};

}  // namespace gradwire::launch
