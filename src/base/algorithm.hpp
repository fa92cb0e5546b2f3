#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gradwire {

/// What a user can ask the collectives to use.
enum class Algorithm : std::uint8_t { automatic, ring, halving, doubling, tree, direct, two_level };

inline constexpr std::array<std::string_view, 7> algorithm_names{"auto", "ring",   "halving",  "doubling",
                                                                 "tree", "direct", "two-level"};

}  // namespace gradwire
