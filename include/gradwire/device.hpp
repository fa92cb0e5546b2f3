#pragma once

#include <cstdint>
#include <string>

#include <gradwire/export.hpp>

namespace gradwire {

/// Where memory lives: the CPU, which is the default, or a GPU by CUDA's number for it.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }

  [[nodiscard]] constexpr bool is_cpu() const { return kind == Kind::cpu; }

  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// "cpu" or "cuda:0".
GRADWIRE_API std::string to_string(Device device);

/// The queue of a device on which work is ordered: a cudaStream_t, where null is the default stream. The CPU
/// has none and ignores it.
struct Stream {
  void* handle = nullptr;

  bool operator==(const Stream&) const = default;
};

}  // namespace gradwire
