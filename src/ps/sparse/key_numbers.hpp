#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ps/sparse/rules.hpp"

namespace gradwire::ps {

/// Merges repeated keys by numbering them in order of first appearance. It keeps its memory for the next use.
class KeyNumbers {
 public:
  void clear();

  /// Sets `numbers[i]` to the position of `keys[i]` in `distinct()`, adding to what is there. Throws
  /// InvalidArgument beyond 2^31 distinct keys.
  void number(std::span<const Key> keys, std::span<std::uint32_t> numbers);

  [[nodiscard]] std::span<const Key> distinct() const { return distinct_; }
  [[nodiscard]] bool contains(Key key) const { return !distinct_.empty() && slots_[slot_of(key)] != vacant; }

  /// Forgets all but the first `count` distinct keys.
  void truncate(std::size_t count);

 private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  /// Where the key's number is, or would go.
  [[nodiscard]] std::size_t slot_of(Key key) const;
  [[nodiscard]] std::size_t home_of(Key key) const;
  void make_room(std::size_t keys);

  std::vector<Key> distinct_;
  std::vector<std::uint32_t> slots_;
};

}  // namespace gradwire::ps
