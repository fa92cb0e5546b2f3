#pragma once

#include <cstddef>
#include <span>

namespace gradwire::testing {

/// Memory that stands in for a GPU's: an adapter reaches it once it is registered, by its address as with
/// nvidia-peermem or by its file as with DMA-BUF, but a processor that touches it crashes.
struct DeviceMemory {
  std::byte* address;
  int file;
  /// Where `address` lies in the file.
  std::size_t file_offset;
  /// The same bytes, for the test to fill and check.
  std::span<std::byte> view;
};

/// A process has one, for good.
DeviceMemory make_device_memory(std::size_t size);

}  // namespace gradwire::testing
