#include "base/dtype.hpp"

#include <array>

#include "base/fail.hpp"

namespace gradwire {

void refuse_dtype(DType dtype) {
  if (is_half(dtype)) fail("a tensor cannot hold {}; only collectives take it", to_string(dtype));
  fail("{} is not a dtype", static_cast<int>(dtype));
}

std::size_t size_of(DType dtype) {
  return visit_any_dtype(dtype, []<class T>() { return sizeof(T); });
}

std::string_view to_string(DType dtype) {
  static constexpr std::array<std::string_view, 10> names{
      "int8", "uint8", "int32", "uint32", "int64", "uint64", "float32", "float64", "float16", "bfloat16"};
  const auto index = static_cast<std::size_t>(dtype);
  return index < names.size() ? names.at(index) : "unknown";
}

}  // namespace gradwire
