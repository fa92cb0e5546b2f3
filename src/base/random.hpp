#pragma once

#include <cstdint>

namespace gradwire {

/// A well-mixed word from a key and a counter (SplitMix64). Unlike <random>'s distributions it is the same
/// everywhere, and any position can be had without those before it.
constexpr std::uint64_t random_word(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t word = key + (counter + 1) * 0x9e3779b97f4a7c15;
  word = (word ^ (word >> 30U)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27U)) * 0x94d049bb133111eb;
  return word ^ (word >> 31U);
}

/// A word's top bits as a number from 0 to just under 1.
constexpr float unit_interval(std::uint64_t word) {
  return static_cast<float>(static_cast<std::int32_t>(word >> 40U)) * 0x1p-24F;
}

}  // namespace gradwire
