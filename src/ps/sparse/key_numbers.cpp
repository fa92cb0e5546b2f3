#include "ps/sparse/key_numbers.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.hpp"
#include "base/random.hpp"

namespace gradwire::ps {
namespace {

constexpr std::size_t max_keys = std::size_t{1} << 31U;

/// A collision costs a mispredicted branch, which is more than the rest of a lookup.
constexpr std::size_t slots_per_key = 4;

/// So many keys' slots are fetched together.
constexpr std::size_t block = 64;

std::size_t slots_for(std::size_t keys) { return std::bit_ceil(keys * slots_per_key); }

}  // namespace

std::size_t KeyNumbers::home_of(Key key) const { return random_word(key, 0) & (slots_.size() - 1); }

std::size_t KeyNumbers::slot_of(Key key) const {
  std::size_t slot = home_of(key);
  while (slots_[slot] != vacant && distinct_[slots_[slot]] != key) slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

void KeyNumbers::clear() {
  // One large use must not slow down all later ones.
  slots_.assign(std::min(slots_.size(), 2 * slots_for(distinct_.size() + block)), vacant);
  distinct_.clear();
}

void KeyNumbers::make_room(std::size_t keys) {
  if (keys * slots_per_key <= slots_.size()) return;
  if (keys > max_keys) fail("more than {} distinct keys at once", max_keys);
  slots_.assign(slots_for(keys), vacant);
  for (std::uint32_t number = 0; number < distinct_.size(); ++number) {
    slots_[slot_of(distinct_[number])] = number;
  }
}

void KeyNumbers::number(std::span<const Key> keys, std::span<std::uint32_t> numbers) {
  std::array<std::size_t, block> homes;
  for (std::size_t first = 0; first < keys.size(); first += block) {
    const std::size_t count = std::min(block, keys.size() - first);
    make_room(distinct_.size() + count);
    for (std::size_t i = 0; i < count; ++i) {
      homes[i] = home_of(keys[first + i]);
      __builtin_prefetch(&slots_[homes[i]]);
    }
    for (std::size_t i = 0; i < count; ++i) {
      const Key key = keys[first + i];
      std::uint32_t* slot = &slots_[homes[i]];
      if (*slot != vacant && distinct_[*slot] != key) slot = &slots_[slot_of(key)];
      if (*slot == vacant) {
        distinct_.push_back(key);
        *slot = static_cast<std::uint32_t>(distinct_.size() - 1);
      }
      numbers[first + i] = *slot;
    }
  }
}

// Latest first, so that no key that stays has probed past a slot that is vacated.
void KeyNumbers::truncate(std::size_t count) {
  for (; distinct_.size() > count; distinct_.pop_back()) slots_[slot_of(distinct_.back())] = vacant;
}

}  // namespace gradwire::ps
