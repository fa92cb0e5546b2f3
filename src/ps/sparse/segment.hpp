#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/random.hpp"
#include "ps/sparse/bucket.hpp"
#include "ps/sparse/pages.hpp"
#include "ps/sparse/record.hpp"

namespace gradwire::ps {

/// The top 8 bits choose a segment, the next 32 a bucket, and the low ones go into the slot.
inline std::uint64_t hash_of(Key key) { return random_word(key, 0); }

/// How an index trades memory for speed.
struct IndexShape {
  double max_load;
  double growth;
  /// As PagedArray has it.
  unsigned fineness;
  /// From 0 to 1. Segments that fill alike but differ in this grow at different times.
  double phase;
};

/// Entries of one size that start with their key, packed without gaps, and a hash index over them. The index
/// holds nothing that the entries do not, so it grows by being built again in place.
class Segment {
 public:
  Segment(PagePool& entries, PagePool& buckets, const IndexShape& shape)
      : buckets_(buckets, shape.fineness), entries_(entries, 6), shape_(shape) {}

  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::byte* entry(std::uint32_t position) const { return entries_[position]; }
  [[nodiscard]] std::uint64_t bytes() const { return entries_.bytes() + buckets_.bytes(); }

  /// In place of a position.
  static constexpr std::uint32_t absent = UINT32_MAX;
  static constexpr std::uint32_t unknown = UINT32_MAX - 1;

  /// Where the search for a key starts.
  [[nodiscard]] const Bucket& bucket_of(std::uint64_t hash) const {
    return bucket_count_ != 0 ? bucket(home_of(hash)) : no_bucket;
  }

  /// The position that is most likely the key's, by one bucket alone and without a look at any entry.
  [[nodiscard]] std::uint32_t guess(const Bucket& here, std::uint64_t hash) const {
    const std::uint32_t found = here.matches(~position_mask_, tag_of(hash));
    if (found != 0) return here.slots[std::countr_zero(found)] & position_mask_;
    return here.has_empty_slot() ? absent : unknown;
  }

  /// The same by the buckets after the first. It is never `unknown`.
  [[nodiscard]] std::uint32_t guess_further(std::uint64_t hash) const;

  /// The key's position, or `absent`.
  [[nodiscard]] std::uint32_t find(Key key, std::uint64_t hash) const;

  [[nodiscard]] bool has_room_for(std::uint64_t more) const {
    return size_ + more <= entries_.capacity() && size_ + more <= index_capacity_;
  }
  /// The bytes that `reserve` would add.
  [[nodiscard]] std::uint64_t cost_of(std::uint64_t more) const;
  void reserve(std::uint64_t more);
  /// Gives the pool the entries' room beyond that for `more`.
  void trim(std::uint64_t more) { entries_.shrink(checked_size(more)); }

  /// Adds a key that is absent, into reserved room. The rest of its entry holds anything.
  std::byte* insert(Key key, std::uint64_t hash);

  /// Moves the last entry into the gap.
  void erase(std::uint32_t position);

 private:
  static constexpr Bucket no_bucket{};

  [[nodiscard]] Bucket& bucket(std::uint32_t number) const {
    return *reinterpret_cast<Bucket*>(buckets_[number]);
  }
  [[nodiscard]] std::uint32_t home_of(std::uint64_t hash) const {
    return static_cast<std::uint32_t>(((hash >> 24U) & UINT32_MAX) * bucket_count_ >> 32U);
  }
  [[nodiscard]] std::uint32_t after(std::uint32_t number) const {
    return number + 1 < bucket_count_ ? number + 1 : 0;
  }
  [[nodiscard]] std::uint32_t tag_of(std::uint64_t hash) const {
    return (static_cast<std::uint32_t>(hash << 8U) | Bucket::in_use) & ~position_mask_;
  }

  struct Place {
    Bucket& bucket;
    std::uint32_t& slot;
  };
  [[nodiscard]] Place place_of(std::uint32_t position) const;
  [[nodiscard]] std::uint32_t checked_size(std::uint64_t more) const;
  [[nodiscard]] std::uint32_t buckets_for(std::uint32_t count) const;
  void rebuild_index();

  PagedArray buckets_;
  PagedArray entries_;
  /// For `rebuild_index`, which must not fail and so cannot allocate.
  std::vector<std::uint8_t> filled_;
  std::uint32_t bucket_count_ = 0;
  std::uint32_t position_mask_ = 0;
  std::uint32_t size_ = 0;
  std::uint32_t index_capacity_ = 0;
  std::uint32_t tombstones_ = 0;
  IndexShape shape_;
};

}  // namespace gradwire::ps
