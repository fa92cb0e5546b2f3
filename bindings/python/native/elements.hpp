#pragma once

// What other libraries call each DType.

#include <array>

#include <gradwire/dtype.hpp>

#include "dlpack.hpp"

namespace gradwire::python {

struct ElementType {
  DType dtype;
  dlpack::Type in_dlpack;
  /// In the buffer protocol, which has none for bfloat16.
  const char* format;
};

inline constexpr std::array<ElementType, 10> element_types{{
    {DType::int8, {dlpack::Number::integer, 8}, "b"},
    {DType::uint8, {dlpack::Number::natural, 8}, "B"},
    {DType::int32, {dlpack::Number::integer, 32}, "i"},
    {DType::uint32, {dlpack::Number::natural, 32}, "I"},
    {DType::int64, {dlpack::Number::integer, 64}, "l"},
    {DType::uint64, {dlpack::Number::natural, 64}, "L"},
    {DType::float16, {dlpack::Number::floating, 16}, "e"},
    {DType::bfloat16, {dlpack::Number::bfloat, 16}, nullptr},
    {DType::float32, {dlpack::Number::floating, 32}, "f"},
    {DType::float64, {dlpack::Number::floating, 64}, "d"},
}};

}  // namespace gradwire::python
