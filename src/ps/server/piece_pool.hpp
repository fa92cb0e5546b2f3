#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "ps/server/store.hpp"

namespace gradwire::ps {

/// The buffers in which a shard's orders wait, however many clients it has. When all are taken, nothing more
/// is received, and that is what pushes back on the clients.
class PiecePool {
 public:
  static constexpr std::size_t pieces = 32;

  /// Returns to the pool, which must outlive it, when its last holder lets go.
  using Piece = std::shared_ptr<std::byte>;

  explicit PiecePool(Allocate allocate) : allocate_(std::move(allocate)) {}
  PiecePool(const PiecePool&) = delete;
  PiecePool& operator=(const PiecePool&) = delete;

  /// The one that was used last, which is likeliest to be in the cache. Null while all are taken.
  Piece take() {
    if (!memory_) {
      memory_ = allocate_(pieces * piece_bytes);
      for (std::size_t index = 0; index < pieces; ++index)
        vacant_.push_back(&memory_->bytes[index * piece_bytes]);
    }
    if (vacant_.empty()) return nullptr;
    std::byte* start = vacant_.back();
    vacant_.pop_back();
    return {start, [this](std::byte* piece) { vacant_.push_back(piece); }};
  }

  /// Empty if there is no piece.
  [[nodiscard]] Parcel part(const Piece& piece, std::size_t offset, std::size_t bytes) const {
    return piece ? Parcel{{piece.get() + offset, bytes}, memory_.get()} : Parcel{};
  }

 private:
  Allocate allocate_;
  std::shared_ptr<const Allocation> memory_;
  std::vector<std::byte*> vacant_;
};

}  // namespace gradwire::ps
