#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <gradwire/export.hpp>
#include <gradwire/half.hpp>

namespace gradwire {

/// The type of a buffer's or tensor's elements. The last two are for collectives: no tensor holds them.
enum class DType : std::uint8_t {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float32,
  float64,
  float16,
  bfloat16
};

/// Bytes in one element.
GRADWIRE_API std::size_t size_of(DType dtype);

/// The enumerator's name, such as "float32".
GRADWIRE_API std::string_view to_string(DType dtype);

/// Float16 or BFloat16.
template <class T>
concept Half = std::is_same_v<const T, const Float16> || std::is_same_v<const T, const BFloat16>;

/// A C++ type that has a DType.
template <class T>
concept Element = Half<T> || std::is_same_v<const T, const float> || std::is_same_v<const T, const double> ||
    (std::integral<T> && !std::is_same_v<const T, const bool> &&
     (sizeof(T) == 1 || sizeof(T) == 4 || sizeof(T) == 8));

/// The DType of a C++ type.
template <Element T>
inline constexpr DType dtype_of = [] {
  if (Half<T>) return std::is_same_v<const T, const Float16> ? DType::float16 : DType::bfloat16;
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  return std::is_signed_v<T> ? DType::int64 : DType::uint64;
}();

}  // namespace gradwire
