#pragma once

#include <cstdint>
#include <string>

#include <gradwire/export.hpp>

namespace gradwire {

/// Where memory lives. Only the CPU has a back end; memory on any other device is refused.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// "cpu" or "cuda:0".
GRADWIRE_API std::string to_string(Device device);

/// The device queue on which a call is ordered. The CPU has none and ignores it.
struct Stream {
  void* handle = nullptr;
};

}  // namespace gradwire
