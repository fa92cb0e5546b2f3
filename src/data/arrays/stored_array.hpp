#pragma once

// What IDX and .npy files have in common: a header, and then bare elements.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include <gradwire/tensor.hpp>

namespace gradwire {

inline constexpr std::uint64_t max_array_bytes = std::uint64_t{256} << 30U;

/// In place. Each element has `width` bytes, and is stored in `order`.
void to_native_order(std::span<std::byte> elements, std::size_t width, std::endian order);

/// An array as a file's header describes it.
struct StoredArray {
  /// NumPy's letter: 'i' signed, 'u' unsigned, 'f' floating-point or 'b' Boolean.
  char kind;
  /// Bytes in an element.
  std::size_t width;
  std::endian byte_order;
  Shape shape;

  /// The size of all elements. Throws beyond `max_array_bytes`.
  [[nodiscard]] std::uint64_t bytes() const;

  /// Throws unless that is `available`.
  void require_bytes(std::uint64_t available) const;

  /// The elements, which `fill` supplies as they are stored. Those without a dtype of their own are widened:
  /// Booleans to uint8, 16-bit integers to int32 and 16-bit floats to float32.
  [[nodiscard]] Tensor read(const std::function<void(std::span<std::byte>)>& fill) const;
};

}  // namespace gradwire
