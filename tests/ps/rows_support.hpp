#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ps/sparse/shard.hpp"

namespace gradwire::ps {

inline std::vector<Key> key_range(Key first, std::size_t count, Key stride = 1) {
  std::vector<Key> keys(count);
  for (std::size_t i = 0; i < count; ++i) keys[i] = first + i * stride;
  return keys;
}

inline std::vector<float> rows_of(const SparseShard& shard, const std::vector<Key>& keys, std::int64_t width,
                                  std::int64_t steps = 0) {
  std::vector<float> rows(keys.size() * width);
  shard.read(keys, steps, rows.data());
  return rows;
}

inline std::vector<std::byte> records_of(const SparseShard& shard, std::int64_t steps,
                                         std::size_t room_bytes = 1 << 16) {
  std::vector<std::byte> records;
  std::vector<std::byte> room(room_bytes);
  std::uint64_t cursor = 0;
  do {
    const std::size_t written = shard.scan(cursor, steps, room);
    records.insert(records.end(), room.data(), room.data() + written);
  } while (cursor != 0);
  return records;
}

}  // namespace gradwire::ps
