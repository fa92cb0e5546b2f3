#include "ps/sparse/segment.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/fail.hpp"

namespace gradwire::ps {
namespace {

/// Leaves a slot some bits of the hash.
constexpr std::uint32_t max_entries = 1U << 27U;

}  // namespace

std::uint32_t Segment::guess_further(std::uint64_t hash) const {
  for (std::uint32_t number = after(home_of(hash));; number = after(number)) {
    if (const std::uint32_t position = guess(bucket(number), hash); position != unknown) return position;
  }
}

std::uint32_t Segment::find(Key key, std::uint64_t hash) const {
  if (size_ == 0) return absent;
  for (std::uint32_t number = home_of(hash);; number = after(number)) {
    const Bucket& here = bucket(number);
    for (std::uint32_t found = here.matches(~position_mask_, tag_of(hash)); found != 0; found &= found - 1) {
      const std::uint32_t position = here.slots[std::countr_zero(found)] & position_mask_;
      if (load<Key>(entries_[position]) == key) return position;
    }
    if (here.has_empty_slot()) return absent;
  }
}

Segment::Place Segment::place_of(std::uint32_t position) const {
  const std::uint64_t hash = hash_of(load<Key>(entries_[position]));
  for (std::uint32_t number = home_of(hash);; number = after(number)) {
    Bucket& here = bucket(number);
    const std::uint32_t found = here.matches(UINT32_MAX, tag_of(hash) | position);
    if (found != 0) return {here, here.slots[std::countr_zero(found)]};
  }
}

// Counting each bucket's slots apart spares the loop from ever reading a bucket.
void Segment::rebuild_index() {
  std::ranges::fill(filled_, 0);
  for (std::uint32_t number = 0; number < bucket_count_; ++number) bucket(number) = {};
  tombstones_ = 0;
  const std::size_t entry_bytes = entries_.element_bytes();
  for (std::uint32_t position = 0; position < size_;) {
    const std::uint32_t end = std::min(size_, entries_.end_of_page(position));
    for (const std::byte* entry = entries_[position]; position < end; ++position, entry += entry_bytes) {
      if (position + 16 < end) __builtin_prefetch(entry + 16 * entry_bytes);
      const std::uint64_t hash = hash_of(load<Key>(entry));
      std::uint32_t number = home_of(hash);
      while (filled_[number] == Bucket::size) number = after(number);
      bucket(number).slots[filled_[number]++] = tag_of(hash) | position;
    }
  }
}

std::uint32_t Segment::checked_size(std::uint64_t more) const {
  if (size_ + more > max_entries) {
    fail<OutOfMemory>("a shard holds at most {} keys of one hash prefix; use more servers", max_entries);
  }
  return static_cast<std::uint32_t>(size_ + more);
}

std::uint32_t Segment::buckets_for(std::uint32_t count) const {
  if (count <= index_capacity_) return bucket_count_;
  double buckets = 1 + (shape_.growth - 1) * shape_.phase;
  while (std::floor(buckets) * Bucket::size * shape_.max_load < count) buckets *= shape_.growth;
  return static_cast<std::uint32_t>(buckets);
}

std::uint64_t Segment::cost_of(std::uint64_t more) const {
  const std::uint32_t count = checked_size(more);
  return entries_.bytes_for(std::max(count, entries_.capacity())) +
         buckets_.bytes_for(std::max(buckets_for(count), buckets_.capacity())) - bytes();
}

void Segment::reserve(std::uint64_t more) {
  const std::uint32_t count = checked_size(more);
  entries_.grow(count);
  if (count <= index_capacity_) return;
  const std::uint32_t bucket_count = buckets_for(count);
  buckets_.grow(bucket_count);
  filled_.reserve(bucket_count);
  filled_.resize(bucket_count);
  bucket_count_ = bucket_count;
  index_capacity_ = static_cast<std::uint32_t>(shape_.max_load * Bucket::size * bucket_count_);
  position_mask_ = std::bit_ceil(index_capacity_) - 1;
  rebuild_index();
}

std::byte* Segment::insert(Key key, std::uint64_t hash) {
  std::uint32_t number = home_of(hash);
  std::uint32_t free = 0;
  while ((free = bucket(number).free_slots()) == 0) number = after(number);
  std::uint32_t& slot = bucket(number).slots[std::countr_zero(free)];
  if (slot == Bucket::tombstone) --tombstones_;
  slot = tag_of(hash) | size_;

  std::byte* const added = entries_[size_++];
  store(key, added);
  prefetch(added + entries_.element_bytes(), entries_.element_bytes());  // most likely the next to be added
  return added;
}

void Segment::erase(std::uint32_t position) {
  const Place gone = place_of(position);
  gone.slot = gone.bucket.has_empty_slot() ? Bucket::empty : Bucket::tombstone;
  if (gone.slot == Bucket::tombstone) ++tombstones_;
  if (position != --size_) {
    std::uint32_t& moved = place_of(size_).slot;
    moved = (moved & ~position_mask_) | position;
    std::memcpy(entries_[position], entries_[size_], entries_.element_bytes());
  }
  // Together with the limit on load, this leaves empty slots, at which every search ends.
  if (tombstones_ > bucket_count_ * Bucket::size / 32) rebuild_index();
}

}  // namespace gradwire::ps
