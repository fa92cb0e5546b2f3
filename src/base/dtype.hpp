#pragma once

#include <cstdint>

#include <gradwire/dtype.hpp>

namespace gradwire {

/// Apart from the template, since nvcc cannot compile fmt.
[[noreturn]] GRADWIRE_API void refuse_dtype(DType dtype);

/// Calls `visitor.template operator()<T>()` with the C++ type of `dtype`, which must be one that tensors
/// hold.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::int8: return visitor.template operator()<std::int8_t>();
    case DType::uint8: return visitor.template operator()<std::uint8_t>();
    case DType::int32: return visitor.template operator()<std::int32_t>();
    case DType::uint32: return visitor.template operator()<std::uint32_t>();
    case DType::int64: return visitor.template operator()<std::int64_t>();
    case DType::uint64: return visitor.template operator()<std::uint64_t>();
    case DType::float32: return visitor.template operator()<float>();
    case DType::float64: return visitor.template operator()<double>();
    default: refuse_dtype(dtype);
  }
  // clang-format on
}

/// The same for the half types too.
template <class Visitor>
decltype(auto) visit_any_dtype(DType dtype, Visitor&& visitor) {
  if (dtype == DType::float16) return visitor.template operator()<Float16>();
  if (dtype == DType::bfloat16) return visitor.template operator()<BFloat16>();
  return visit_dtype(dtype, visitor);
}

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

}  // namespace gradwire
