#include "ps/sparse/key_map.hpp"

#include <algorithm>

namespace gradwire::ps {
namespace {

/// Beside long entries, 7 bytes of index are little. Short ones get 4.6, and pay with more rebuilding.
IndexShape shape_for(std::size_t entry_bytes, double phase) {
  if (entry_bytes >= 48) return {.max_load = 0.8, .growth = 2, .fineness = 3, .phase = phase};
  return {.max_load = 0.93, .growth = 1.125, .fineness = 6, .phase = phase};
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
  return position != Segment::absent ? segment.entry(position) : nullptr;
}

// A lookup misses the cache and the TLB twice, at the bucket and at the entry. A processor overlaps such
// misses only if few instructions lie between them, so each stage is a short loop over many keys.
void KeyMap::find(std::span<const Key> keys, std::byte** entries, std::size_t wanted_bytes) const {
  constexpr std::size_t block = 128;
  std::array<std::uint64_t, block> hashes;
  std::array<const Bucket*, block> homes;
  std::array<std::uint32_t, block> guesses;
  const auto segment = [&](std::size_t i) -> const Segment& { return segments_[segment_number(hashes[i])]; };

  for (std::size_t first = 0; first < keys.size(); first += block) {
    std::byte** const found = entries + first;
    const std::size_t count = std::min(block, keys.size() - first);
    const auto for_each_key = [count](const auto& stage) {
      for (std::size_t i = 0; i < count; ++i) stage(i);
    };
    for_each_key([&](std::size_t i) { hashes[i] = hash_of(keys[first + i]); });
    for_each_key([&](std::size_t i) { homes[i] = &segment(i).bucket_of(hashes[i]); });
    for_each_key([&](std::size_t i) { __builtin_prefetch(homes[i]); });
    for_each_key([&](std::size_t i) {
      guesses[i] = segment(i).guess(*homes[i], hashes[i]);
      if (guesses[i] != Segment::unknown) return;
      for (std::uint32_t next = 1; next <= 3; ++next) __builtin_prefetch(homes[i] + next);
    });
    for_each_key([&](std::size_t i) {
      if (guesses[i] == Segment::unknown) guesses[i] = segment(i).guess_further(hashes[i]);
      found[i] = guesses[i] != Segment::absent ? segment(i).entry(guesses[i]) : nullptr;
    });
    for_each_key([&](std::size_t i) {
      if (found[i] != nullptr) prefetch(found[i], wanted_bytes);
    });
    for_each_key([&](std::size_t i) {
      if (found[i] != nullptr && load<Key>(found[i]) != keys[first + i]) found[i] = find(keys[first + i]);
    });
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

std::byte* KeyMap::insert(Key key) {
  const std::uint64_t hash = hash_of(key);
  ++size_;
  return segments_[segment_number(hash)].insert(key, hash);
}

void KeyMap::erase(Key key) {
  const std::uint64_t hash = hash_of(key);
  Segment& segment = segments_[segment_number(hash)];
  if (const std::uint32_t position = segment.find(key, hash); position != Segment::absent) {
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
