#pragma once

// What to ask of a file's JSON before parsing it. Parsed, a bracket takes up to a hundred times its size.

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "base/fail.hpp"

namespace gradwire {

inline constexpr std::ptrdiff_t max_json_brackets = 1 << 20;

inline bool has_too_many_brackets(std::string_view json) {
  return std::ranges::count(json, '[') + std::ranges::count(json, '{') > max_json_brackets;
}

inline void require_few_brackets(std::string_view json, std::string_view subject) {
  if (has_too_many_brackets(json)) fail("{} has more than {} opening brackets", subject, max_json_brackets);
}

}  // namespace gradwire
