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

/// A key for `random_word` from the calling thread's generator.
std::uint64_t next_random_key();

}  // namespace gradwire
