#include "ps/sparse/key_map.hpp"

#include <algorithm>

namespace gradwire::ps {
namespace {

/// Beside long entries, 7 bytes of index are little. Short ones get 4.6, and pay with more rebuilding.
IndexShape shape_for(std::size_t entry_bytes, double phase) {
  if (entry_bytes >= 48) return {.max_load = 0.8, .growth = 2, .phase = phase};
  return {.max_load = 0.93, .growth = 1.125, .phase = phase};
}

}  // namespace

KeyMap::Demand& KeyMap::Demand::operator+=(const Demand& other) {
  for (std::size_t i = 0; i < segment_count; ++i) counts_[i] += other.counts_[i];
  return *this;
}

KeyMap::KeyMap(std::size_t entry_bytes) : entry_pages_(entry_bytes) {
  segments_.reserve(segment_count);
  for (std::size_t i = 0; i < segment_count; ++i) {
    segments_.emplace_back(entry_pages_, bucket_pages_,
                           shape_for(entry_bytes, static_cast<double>(i) / segment_count));
  }
}

std::byte* KeyMap::find(Key key) const {
  const std::uint64_t hash = hash_of(key);
  const Segment& segment = segments_[segment_number(hash)];
  const std::uint32_t position = segment.find(key, hash);
  return position < segment.size() ? segment.entry(position) : nullptr;
}

// A lookup misses the cache twice, at the bucket and at the entry. So each key passes three stations, and
// what the next one needs arrives while other keys have their turn.
void KeyMap::find(std::span<const Key> keys, std::byte** entries, std::size_t wanted_bytes) const {
  constexpr std::size_t lead = 16;
  struct Lookup {
    std::uint64_t hash;
    const Bucket* home;
    bool absent;
  };
  std::array<Lookup, 4 * lead> lookups;

  const auto fetch_bucket = [&](std::size_t i) {
    Lookup& lookup = lookups[i % lookups.size()];
    lookup.hash = hash_of(keys[i]);
    lookup.home = &segments_[segment_number(lookup.hash)].bucket_of(lookup.hash);
    __builtin_prefetch(lookup.home);
  };
  const auto fetch_entry = [&](std::size_t i) {
    Lookup& lookup = lookups[i % lookups.size()];
    const Segment& segment = segments_[segment_number(lookup.hash)];
    entries[i] = segment.guess(*lookup.home, lookup.hash);
    lookup.absent = entries[i] == nullptr && lookup.home->has_empty_slot();
    if (entries[i] != nullptr) {
      prefetch(entries[i], wanted_bytes);
    } else if (!lookup.absent) {
      for (const std::uint32_t skipped : {1, 2}) __builtin_prefetch(&segment.bucket_of(lookup.hash, skipped));
    }
  };
  const auto confirm = [&](std::size_t i) {
    if (lookups[i % lookups.size()].absent) return;
    if (entries[i] == nullptr || load<Key>(entries[i]) != keys[i]) entries[i] = find(keys[i]);
  };

  // Before its start, a station's index wraps round to a large one.
  for (std::size_t i = 0; i < keys.size() + 2 * lead; ++i) {
    if (i < keys.size()) fetch_bucket(i);
    if (i - lead < keys.size()) fetch_entry(i - lead);
    if (i - 2 * lead < keys.size()) confirm(i - 2 * lead);
  }
}

std::uint64_t KeyMap::cost_of(const Demand& demand) const {
  std::uint64_t bytes = used_bytes_;
  for (std::size_t i = 0; i < segment_count; ++i) {
    if (!segments_[i].has_room_for(demand.counts_[i])) bytes += segments_[i].cost_of(demand.counts_[i]);
  }
  return std::max(bytes, peak_bytes_) - peak_bytes_;
}

void KeyMap::reserve(const Demand& demand) {
  for (std::size_t i = 0; i < segment_count; ++i) {
    Segment& segment = segments_[i];
    if (segment.has_room_for(demand.counts_[i])) continue;
    const std::uint64_t before = segment.bytes();
    segment.reserve(demand.counts_[i]);
    used_bytes_ += segment.bytes() - before;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  }
}

void KeyMap::trim(const Demand& demand) {
  used_bytes_ = 0;
  for (std::size_t i = 0; i < segment_count; ++i) {
    segments_[i].trim(demand.counts_[i]);
    used_bytes_ += segments_[i].bytes();
  }
}

void KeyMap::expect(Key key) const {
  const std::uint64_t hash = hash_of(key);
  __builtin_prefetch(&segments_[segment_number(hash)].bucket_of(hash));
}

std::byte* KeyMap::insert(Key key) {
  const std::uint64_t hash = hash_of(key);
  ++size_;
  return segments_[segment_number(hash)].insert(key, hash);
}

void KeyMap::erase(Key key) {
  const std::uint64_t hash = hash_of(key);
  Segment& segment = segments_[segment_number(hash)];
  if (const std::uint32_t position = segment.find(key, hash); position < segment.size()) {
    segment.erase(position);
    --size_;
  }
}

// A cursor is a segment's number, and below it a position there.
std::byte* KeyMap::seek(std::uint64_t& cursor) const {
  for (; cursor < end_cursor; cursor = (cursor | UINT32_MAX) + 1) {
    const Segment& segment = segments_[cursor >> 32U];
    const auto position = static_cast<std::uint32_t>(cursor);
    if (position >= segment.size()) continue;
    __builtin_prefetch(segment.entry(std::min(position + 16, segment.size() - 1)));
    return segment.entry(position);
  }
  return nullptr;
}

void KeyMap::sweep(std::uint64_t count, const std::function<bool(const std::byte*)>& dead) {
  for (count = std::min(count, size_); count > 0; --count) {
    const std::byte* entry = seek(sweep_cursor_);
    if (entry == nullptr) entry = seek(sweep_cursor_ = 0);
    if (dead(entry)) {
      segments_[sweep_cursor_ >> 32U].erase(static_cast<std::uint32_t>(sweep_cursor_));
      --size_;
    } else {
      ++sweep_cursor_;
    }
  }
}

}  // namespace gradwire::ps
