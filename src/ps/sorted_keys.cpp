#include "ps/sorted_keys.hpp"

#include <algorithm>
#include <functional>

namespace gradwire::ps {

SortedKeys::SortedKeys(std::span<const Key> keys, std::size_t width, int shards, KeyNumbers& numbering,
                       Request& request)
    : width_(width), numbers_(keys.size()) {
  numbering.clear();
  numbering.number(keys, numbers_);
  const std::span<const Key> distinct = numbering.distinct();

  /// Where a shard's next key goes.
  struct Cursor {
    std::size_t keys = 0;
    std::size_t piece = 0;
    std::size_t place = 0;
  };
  std::vector<Cursor> cursors(shards);
  for (const Key key : distinct) ++cursors[shard_of(key, shards)].keys;

  // Pieces are aligned, and a look-up's rows start at `room_after` its keys on the server.
  constexpr std::size_t padding = room_after(1);
  const std::size_t item_bytes = sizeof(Key) + width * sizeof(float);
  const std::size_t most_keys = (piece_bytes - padding) / item_bytes;
  std::span<std::byte> room = request.reserve(distinct.size() * item_bytes +
                                              (distinct.size() / most_keys + cursors.size()) * padding);
  for (int shard = 0; shard < shards; ++shard) {
    cursors[shard].piece = pieces_.size();
    for (std::size_t left = cursors[shard].keys; left > 0; left -= pieces_.back().count) {
      const std::size_t count = std::min(left, most_keys);
      pieces_.push_back({shard, count, room.first(count * item_bytes)});
      room = room.subspan(room_after(count * item_bytes));
    }
  }

  rows_.reserve(distinct.size());
  for (const Key key : distinct) {
    Cursor& cursor = cursors[shard_of(key, shards)];
    const Piece& piece = pieces_[cursor.piece];
    elements_of<Key>(piece.bytes)[cursor.place] = key;
    rows_.push_back(elements_of<float>(piece.rows().bytes).data() + cursor.place * width);
    if (++cursor.place == piece.count) cursor = {.piece = cursor.piece + 1};
  }
}

void SortedKeys::gather(const float* rows) const {
  std::uint32_t seen = 0;
  for (const std::uint32_t number : numbers_) {
    float* sum = rows_[number];
    if (number == seen) {
      std::copy_n(rows, width_, sum);
      ++seen;
    } else {
      std::transform(rows, rows + width_, sum, sum, std::plus{});
    }
    rows += width_;
  }
}

void SortedKeys::scatter(float* rows) const {
  for (const std::uint32_t number : numbers_) rows = std::copy_n(rows_[number], width_, rows);
}

}  // namespace gradwire::ps
