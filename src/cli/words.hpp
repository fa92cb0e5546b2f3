#pragma once

// What flags and printed JSON call the library's enumerators. Each list is in their order.

#include <array>
#include <cstddef>

#include <gradwire/trainer_options.hpp>

namespace gradwire::cli {

template <class Enum>
inline constexpr std::array<const char*, 0> words_for{};
template <>
inline constexpr std::array words_for<Precision>{"fp32", "bf16"};
template <>
inline constexpr std::array words_for<Strategy>{"allreduce", "ps", "sharded"};
template <>
inline constexpr std::array words_for<Compression>{"none", "bf16", "int8"};
template <>
inline constexpr std::array words_for<Schedule::Decay>{"none", "cosine"};

template <class Enum>
const char* word_for(Enum value) {
  return words_for<Enum>.at(static_cast<std::size_t>(value));
}

}  // namespace gradwire::cli
