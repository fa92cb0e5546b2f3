#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "ps/sparse/key_map.hpp"

namespace gradwire::ps {

/// A shard's memory: its rows and candidates, their ages, and the limit on both. An entry is a key, a stamp
/// if the table ages, and then a row's floats or a candidate's count. No key is in both maps.
class RowStore {
 public:
  /// Entries to come.
  struct Demand {
    KeyMap::Demand rows;
    KeyMap::Demand candidates;

    Demand& operator+=(const Demand& other) {
      rows += other.rows;
      candidates += other.candidates;
      return *this;
    }
  };

  /// `is_pinned` names keys whose entries must stay even if they are forgotten.
  RowStore(const SparseOptions& options, std::function<bool(Key)> is_pinned);

  [[nodiscard]] KeyMap& rows() { return rows_; }
  [[nodiscard]] const KeyMap& rows() const { return rows_; }
  [[nodiscard]] KeyMap& candidates() { return candidates_; }
  [[nodiscard]] const KeyMap& candidates() const { return candidates_; }
  [[nodiscard]] std::uint64_t bytes() const { return rows_.bytes() + candidates_.bytes(); }

  /// The key and the stamp.
  [[nodiscard]] std::size_t head_bytes() const { return ages() ? 2 * sizeof(Key) : sizeof(Key); }
  [[nodiscard]] float* floats_of(std::byte* row) const {
    return reinterpret_cast<float*>(row + head_bytes());
  }
  [[nodiscard]] std::uint32_t& count_of(std::byte* candidate) const {
    return *reinterpret_cast<std::uint32_t*>(candidate + head_bytes());
  }

  [[nodiscard]] bool ages() const { return max_age_ > 0; }
  void advance_clock(std::int64_t step) { clock_ = std::max(clock_, step); }

  /// The step of the last update. Without ageing, the present for a caller who has made `steps`.
  [[nodiscard]] std::int64_t stamp_of(const std::byte* entry, std::int64_t steps) const {
    return ages() ? load<std::int64_t>(entry + sizeof(Key)) : std::max(clock_, steps);
  }
  void set_stamp(std::byte* entry, std::int64_t stamp) const {
    if (ages()) store(stamp, entry + sizeof(Key));
  }
  void touch(std::byte* entry) const { set_stamp(entry, clock_); }

  /// False for null, and for a key that is forgotten by the clock or by the caller's `steps`. The clock's own
  /// step is still under way: its update must find the rows that its pull found.
  [[nodiscard]] bool is_alive(const std::byte* entry, std::int64_t steps = 0) const {
    return entry != nullptr && stamp_of(entry, steps) >= std::max(clock_ - 1, steps) - max_age_;
  }

  /// Reserves what `survey` asks for, or throws OutOfMemory. Short of memory, it first reclaims forgotten
  /// keys, which moves entries: then it calls `survey` again.
  void make_room(const std::function<Demand()>& survey);

  /// Reserves `demand` only if memory is plentiful.
  bool try_to_make_room(const Demand& demand);

  /// Looks for forgotten keys among the next `count` rows and candidates.
  void reclaim(std::uint64_t count);

 private:
  void require_within_limit(std::uint64_t more_bytes) const;
  void require_of_host(std::uint64_t more_bytes);

  std::int64_t max_age_;
  std::uint64_t max_bytes_;
  std::function<bool(Key)> is_pinned_;
  KeyMap rows_;
  KeyMap candidates_;
  /// The newest step that any change has named.
  std::int64_t clock_ = 0;
  /// Up to here the host has been asked.
  std::uint64_t granted_bytes_ = 0;
};

}  // namespace gradwire::ps
