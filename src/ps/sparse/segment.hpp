#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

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
  /// From 0 to 1. Segments that fill alike but differ in this grow at different times.
  double phase;
};

/// Entries of one size that start with their key, packed without gaps, and a hash index over them. The index
/// holds nothing that the entries do not, so it grows by being built again in place.
class Segment {
 public:
  Segment(PagePool& entries, PagePool& buckets, const IndexShape& shape)
      : buckets_(buckets), entries_(entries), shape_(shape) {}

  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::byte* entry(std::uint32_t position) const { return entries_[position]; }
  [[nodiscard]] std::uint64_t bytes() const { return entries_.bytes() + buckets_.bytes(); }

  /// Where the search for a key starts, or a later stop.
  [[nodiscard]] const Bucket& bucket_of(std::uint64_t hash, std::uint32_t skipped = 0) const {
    const std::uint32_t number = home_of(hash) + skipped;
    return number < bucket_count_ ? bucket(number) : no_bucket;
  }

  /// The entry in `home` that is probably the key's, without a look at it. Null if there is none.
  [[nodiscard]] std::byte* guess(const Bucket& home, std::uint64_t hash) const {
    const std::uint32_t found = home.matches(~position_mask_, tag_of(hash));
    return found != 0 ? entries_[home.slots[std::countr_zero(found)] & position_mask_] : nullptr;
  }

  /// The key's position, or `size()`.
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
  void index(std::uint64_t hash, std::uint32_t position);
  void rebuild_index();

  PagedArray buckets_;
  PagedArray entries_;
  std::uint32_t bucket_count_ = 0;
  std::uint32_t position_mask_ = 0;
  std::uint32_t size_ = 0;
  std::uint32_t index_capacity_ = 0;
  std::uint32_t tombstones_ = 0;
  IndexShape shape_;
};

}  // namespace gradwire::ps
