#include "data/arrays/stored_array.hpp"

#include <algorithm>
#include <cstring>

#include <gradwire/half.hpp>

#include "base/fail.hpp"

namespace gradwire {
namespace {

DType dtype_for(char kind, std::size_t width) {
  if (kind == 'f') return width == 8 ? DType::float64 : DType::float32;
  const bool is_signed = kind == 'i';
  if (width == 1) return is_signed ? DType::int8 : DType::uint8;
  if (width == 8) return is_signed ? DType::int64 : DType::uint64;
  return is_signed || width == 2 ? DType::int32 : DType::uint32;
}

/// Widens the 16-bit elements at the start of a tensor's memory, last first so that none is overwritten.
template <class Wide, class Convert>
void widen_in_place(const Tensor& tensor, Convert convert) {
  const std::span<Wide> wide = tensor.values<Wide>();
  const std::byte* narrow = tensor.bytes().data();
  for (std::size_t i = wide.size(); i-- > 0;) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, narrow + i * sizeof bits, sizeof bits);
    wide[i] = convert(bits);
  }
}

void widen(const Tensor& tensor, char kind) {
  if (kind == 'f') {
    widen_in_place<float>(
        tensor, [](std::uint16_t bits) { return static_cast<float>(std::bit_cast<Float16>(bits)); });
  } else {
    widen_in_place<std::int32_t>(
        tensor, [&](std::uint16_t bits) { return kind == 'i' ? static_cast<std::int16_t>(bits) : bits; });
  }
}

}  // namespace

void to_native_order(std::span<std::byte> elements, std::size_t width, std::endian order) {
  if (order == std::endian::native || width == 1) return;
  for (std::size_t at = 0; at < elements.size(); at += width)
    std::ranges::reverse(elements.subspan(at, width));
}

std::uint64_t StoredArray::bytes() const {
  // An extent of zero must not excuse absurd ones beside it.
  std::uint64_t bound = width;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bound, std::max<std::int64_t>(extent, 1), &bound) || bound > max_array_bytes) {
      fail("its header claims the shape {}, which is beyond the limit of {} GiB", to_string(shape),
           max_array_bytes >> 30U);
    }
  }
  return shape.elements() * width;
}

void StoredArray::require_bytes(std::uint64_t available) const {
  if (available == bytes()) return;
  fail("the file is {}: the shape {} takes {} bytes, and {} follow the header",
       available < bytes() ? "cut short" : "too long", to_string(shape), bytes(), available);
}

Tensor StoredArray::read(const std::function<void(std::span<std::byte>)>& fill) const {
  const std::uint64_t size = bytes();
  Tensor tensor = Tensor::empty(shape, dtype_for(kind, width), Device::cpu());
  const std::span<std::byte> stored = tensor.bytes().first(size);
  fill(stored);
  to_native_order(stored, width, byte_order);
  if (width == 2) widen(tensor, kind);
  return tensor;
}

}  // namespace gradwire
