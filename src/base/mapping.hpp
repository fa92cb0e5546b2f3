#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/descriptor.hpp"

namespace gradwire {

/// Zeroed memory behind a descriptor. It has no name in any file system, so it needs no room in /dev/shm and
/// goes away with its last user, however that one ends. Its size is sealed.
GRADWIRE_API Descriptor make_memory_file(std::size_t bytes);

/// Leaves the mappings that exist as the only ones that can write, where the kernel can (Linux 5.1).
void forbid_new_writers(const Descriptor& memory_file);

/// Owns pages of the address space. A forked child does not get them, so it cannot write into its parent's.
class GRADWIRE_API Mapping {
 public:
  enum class Access : std::uint8_t { read, write };

  Mapping() = default;
  /// Zeroed memory of this process alone.
  explicit Mapping(std::size_t bytes);
  /// All of a memory file. Refuses one that could shrink under the mapping.
  Mapping(const Descriptor& memory_file, Access access);

  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
  std::uint32_t generation_ = fork_generation();
};

}  // namespace gradwire
