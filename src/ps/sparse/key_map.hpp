#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ps/sparse/segment.hpp"

namespace gradwire::ps {

/// A hash map from any keys to entries of one size, which start with their key. Memory is taken apart from
/// inserting, so that a caller can price a whole batch first. An entry moves only when one is erased.
///
/// It is cut into segments by hash. They grow one at a time, so a pause is short and the bytes for a key are
/// about the same at every size.
class KeyMap {
 public:
  static constexpr std::size_t segment_count = 256;

  /// Keys to come.
  class Demand {
   public:
    void add(Key key) { ++counts_[segment_number(hash_of(key))]; }
    Demand& operator+=(const Demand& other);

   private:
    friend KeyMap;
    std::array<std::uint64_t, segment_count> counts_{};
  };

  explicit KeyMap(std::size_t entry_bytes);

  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// The most that entries and index have taken at once. Nothing goes back to the system.
  [[nodiscard]] std::uint64_t bytes() const { return peak_bytes_; }

  /// Null if the key is absent.
  [[nodiscard]] std::byte* find(Key key) const;

  /// The same for many keys, whose cache misses overlap. It fetches `wanted_bytes` of each entry.
  void find(std::span<const Key> keys, std::byte** entries, std::size_t wanted_bytes) const;

  /// By how much `reserve` would raise `bytes`.
  [[nodiscard]] std::uint64_t cost_of(const Demand& demand) const;
  void reserve(const Demand& demand);
  /// Lets any keys have the spare room that `demand` does not need.
  void trim(const Demand& demand);

  /// Adds a key that is absent, into reserved room. The rest of its entry holds anything.
  std::byte* insert(Key key);
  /// Does nothing if the key is absent.
  void erase(Key key);

  /// Looks at the next `count` entries, going round, and erases those that are `dead`.
  void sweep(std::uint64_t count, const std::function<bool(const std::byte* entry)>& dead);

  /// The entry at or next after `cursor`, which it moves there, or null at the end. Add one to go on.
  /// Cursors start at zero and stay below `end_cursor`.
  [[nodiscard]] std::byte* seek(std::uint64_t& cursor) const;
  static constexpr std::uint64_t end_cursor = std::uint64_t{segment_count} << 32U;

 private:
  static std::size_t segment_number(std::uint64_t hash) { return hash >> 56U; }

  PagePool entry_pages_;
  PagePool bucket_pages_{sizeof(Bucket)};
  std::vector<Segment> segments_;
  std::uint64_t size_ = 0;
  std::uint64_t used_bytes_ = 0;
  std::uint64_t peak_bytes_ = 0;
  std::uint64_t sweep_cursor_ = 0;
};

}  // namespace gradwire::ps
