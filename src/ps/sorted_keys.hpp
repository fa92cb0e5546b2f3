#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ps/request.hpp"
#include "ps/sparse/key_numbers.hpp"
#include "ps/sparse/rules.hpp"

namespace gradwire::ps {

/// A call's keys, each once, in pieces for their shards. A piece is keys and then a row for each, as it
/// travels.
class SortedKeys {
 public:
  static constexpr std::size_t max_keys = (std::size_t{1} << 31U) - 1;

  struct Piece {
    [[nodiscard]] Parcel keys() const { return {bytes.first(count * sizeof(Key))}; }
    [[nodiscard]] Parcel rows() const { return {bytes.subspan(count * sizeof(Key))}; }

    int shard = 0;
    std::size_t count = 0;
    std::span<std::byte> bytes;
  };

  /// The pieces lie in the request's own memory.
  SortedKeys(std::span<const Key> keys, std::size_t width, int shards, KeyNumbers& numbering,
             Request& request);

  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }

  /// From a row for each of the call's keys to the pieces, where those of equal keys add up.
  void gather(const float* rows) const;

  /// And back.
  void scatter(float* rows) const;

 private:
  std::size_t width_;
  std::vector<Piece> pieces_;
  /// For each of the call's keys, which distinct key it is. Those count in order of appearance.
  std::vector<std::uint32_t> numbers_;
  /// For each distinct key.
  std::vector<float*> rows_;
};

}  // namespace gradwire::ps
