#pragma once

// How collectives are shown memory. None of these types owns it.

#include <cstddef>
#include <span>
#include <type_traits>

#include <gradwire/device.hpp>
#include <gradwire/dtype.hpp>

namespace gradwire {

/// Elements that a call may change.
struct Buffer {
  Buffer() = default;
  Buffer(void* data, std::size_t count, DType dtype, Device device = {})
      : data(data), count(count), dtype(dtype), device(device) {}

  template <Element T, std::size_t Extent, class = std::enable_if_t<!std::is_const_v<T>>>
  Buffer(std::span<T, Extent> values, Device device = {})
      : Buffer(values.data(), values.size(), dtype_of<T>, device) {}

  void* data = nullptr;
  std::size_t count = 0;
  DType dtype = DType::uint8;
  Device device;
};

/// Elements that a call only reads.
struct ConstBuffer {
  ConstBuffer() = default;
  ConstBuffer(const void* data, std::size_t count, DType dtype, Device device = {})
      : data(data), count(count), dtype(dtype), device(device) {}
  ConstBuffer(const Buffer& buffer) : ConstBuffer(buffer.data, buffer.count, buffer.dtype, buffer.device) {}

  template <Element T, std::size_t Extent>
  ConstBuffer(std::span<T, Extent> values, Device device = {})
      : ConstBuffer(values.data(), values.size(), dtype_of<T>, device) {}

  const void* data = nullptr;
  std::size_t count = 0;
  DType dtype = DType::uint8;
  Device device;
};

/// A Buffer or ConstBuffer with one block for each rank, back to back. A plain buffer converts to equal
/// blocks, and `{buffer, counts}` gives uneven ones.
template <class Whole>
struct Blocks : Whole {
  using Whole::Whole;
  Blocks() = default;
  Blocks(const Whole& whole, std::span<const std::size_t> counts = {}) : Whole(whole), counts(counts) {}

  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other, Whole>>>
  Blocks(const Blocks<Other>& other) : Whole(other), counts(other.counts) {}

  /// The elements in each rank's block, in the host's memory. An asynchronous call keeps a copy.
  std::span<const std::size_t> counts;
};

}  // namespace gradwire
