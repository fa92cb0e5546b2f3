#pragma once

// A message travels as numbered pieces, because UCX promises no order. A short message is one piece that
// carries its bytes. Any other is cut into pieces that are offered, and that the receiver fetches once it has
// room for them. The receiver confirms what it has consumed, which bounds what it must keep.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <gradwire/transport.hpp>
#include "base/mapping.hpp"
#include "transport/ucx/endpoint.hpp"

namespace gradwire::ucx {

/// With its header, it fits one of UCX's 8 KiB segments.
inline constexpr std::size_t max_short_bytes = 8000;
inline constexpr std::size_t max_piece_bytes = std::size_t{256} << 10;
/// How many pieces can be unconfirmed.
inline constexpr std::size_t window = 16;

struct Header {
  enum class Kind : std::uint64_t { piece, piece_to_confirm_at_once, confirmation };

  Kind kind = Kind::confirmation;
  /// How many pieces of the other direction the sender has consumed.
  std::uint64_t consumed = 0;
  std::uint64_t number = 0;
  /// These two are the whole message's.
  std::uint64_t length = 0;
  Envelope envelope{};

  [[nodiscard]] bool is_short() const { return length <= max_short_bytes; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
};

/// One direction's registered buffers. Other memory is copied through them, so UCX never registers any by
/// its address: that could fail in mid-transfer, and would open the host's heap to the peer.
class Staging {
 public:
  static constexpr std::size_t long_buffers = 4;
  static constexpr std::size_t bytes = window * max_short_bytes + long_buffers * max_piece_bytes;

  explicit Staging(std::shared_ptr<const Context> context) : memory_(std::move(context), mapping_.bytes()) {}

  [[nodiscard]] Buffer for_short(std::uint64_t number, std::size_t size) const {
    return at(long_buffers * max_piece_bytes + number % window * max_short_bytes, size);
  }

  /// Long buffers come back in the order in which they were taken.
  [[nodiscard]] bool has_long() const { return taken_ - returned_ < long_buffers; }
  Buffer take_long(std::size_t size) { return at(taken_++ % long_buffers * max_piece_bytes, size); }
  void return_long() { ++returned_; }

 private:
  [[nodiscard]] Buffer at(std::size_t offset, std::size_t size) const {
    return {mapping_.bytes().subspan(offset, size), memory_.handle()};
  }

  Mapping mapping_{bytes};
  Memory memory_;
  std::uint64_t taken_ = 0;
  std::uint64_t returned_ = 0;
};

/// `part` of a transfer that is registered.
inline Buffer in_place(const Transfer& transfer, std::span<std::byte> part) {
  return {part, static_cast<const Memory*>(transfer.registration)->handle()};
}

}  // namespace gradwire::ucx
