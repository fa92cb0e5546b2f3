#include "ps/sparse/scan.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/fail.hpp"

namespace gradwire::ps {
namespace {

/// The records that go into one of the two maps.
struct Arrivals {
  std::vector<Key> keys;
  std::vector<const std::byte*> records;

  [[nodiscard]] KeyMap::Demand demand_on(const KeyMap& map) const {
    std::vector<std::byte*> entries(keys.size());
    map.find(keys, entries.data(), sizeof(Key));
    KeyMap::Demand demand;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (entries[i] == nullptr) demand.add(keys[i]);
    }
    return demand;
  }
};

/// The entry of a record's key in `map`, with the record's stamp.
std::byte* settle(RowStore& shard, KeyMap& map, KeyMap& other, const RecordHead& head) {
  other.erase(head.key);
  std::byte* entry = map.find(head.key);
  if (entry == nullptr) entry = map.insert(head.key);
  shard.set_stamp(entry, head.stamp);
  shard.advance_clock(head.stamp);
  return entry;
}

}  // namespace

// The cursor runs through the rows, and then through the candidates.
std::size_t scan_records(const RowStore& shard, const SparseOptions& options, std::uint64_t& cursor,
                         std::int64_t steps, std::span<std::byte> room) {
  const std::size_t size = record_bytes(options);
  const std::size_t row_bytes = floats_per_key(options) * sizeof(float);
  if (room.size() < size) fail("scan: {} bytes hold no record of {}", room.size(), size);
  std::size_t written = 0;
  for (const bool of_rows : {true, false}) {
    const KeyMap& map = of_rows ? shard.rows() : shard.candidates();
    const std::uint64_t start = of_rows ? 0 : KeyMap::end_cursor;
    for (std::uint64_t at = std::max(cursor, start) - start; std::byte* const entry = map.seek(at); ++at) {
      if (!shard.is_alive(entry, steps)) continue;
      if (written + size > room.size()) {
        cursor = start + at;
        return written;
      }
      std::byte* const record = &room[written];
      std::memset(record, 0, size);
      store(RecordHead{load<Key>(entry), shard.stamp_of(entry, steps), of_rows ? 0 : shard.count_of(entry)},
            record);
      if (of_rows) std::memcpy(record + sizeof(RecordHead), shard.floats_of(entry), row_bytes);
      written += size;
    }
  }
  cursor = 0;
  return written;
}

void restore_records(RowStore& shard, const SparseOptions& options, std::span<const std::byte> records) {
  const std::size_t size = record_bytes(options);
  const std::size_t row_bytes = floats_per_key(options) * sizeof(float);
  if (records.size() % size != 0) fail("restore: {} bytes are not records of {}", records.size(), size);
  Arrivals rows;
  Arrivals candidates;
  for (std::size_t at = 0; at < records.size(); at += size) {
    const auto head = load<RecordHead>(&records[at]);
    if (head.stamp < 0 || head.count < 0 || head.count >= max_admit_at) {
      fail("restore: key {} cannot have the stamp {} and the count {}", head.key, head.stamp, head.count);
    }
    if (head.count != 0 && options.admit_at == 1) continue;
    Arrivals& arrivals = head.count == 0 ? rows : candidates;
    arrivals.keys.push_back(head.key);
    arrivals.records.push_back(&records[at]);
  }

  shard.make_room([&] {
    return RowStore::Demand{rows.demand_on(shard.rows()), candidates.demand_on(shard.candidates())};
  });
  for (const std::byte* record : rows.records) {
    std::byte* const row = settle(shard, shard.rows(), shard.candidates(), load<RecordHead>(record));
    std::memcpy(shard.floats_of(row), record + sizeof(RecordHead), row_bytes);
  }
  for (const std::byte* record : candidates.records) {
    const auto head = load<RecordHead>(record);
    shard.count_of(settle(shard, shard.candidates(), shard.rows(), head)) =
        static_cast<std::uint32_t>(head.count);
  }
}

}  // namespace gradwire::ps
