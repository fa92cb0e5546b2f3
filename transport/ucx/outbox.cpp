#include "transport/ucx/outbox.hpp"

#include <algorithm>
#include <utility>

namespace gradwire::ucx {
namespace {

// A farewell cannot wait, so it must fit the 16 KiB that a new TCP socket buffers.
constexpr std::size_t max_bytes_on_credit = 12'000;

}  // namespace

bool Outbox::progress(Endpoint& endpoint, std::uint64_t consumed) {
  bool moved = false;
  while (finish_next() || release_next() || send_next(endpoint, consumed)) moved = true;
  return moved;
}

bool Outbox::send_next(Endpoint& endpoint, std::uint64_t consumed) {
  if (waiting_.empty() || sent_ - released_ == window) return false;
  Transfer& transfer = waiting_.front();
  const Header header{Header::Kind::piece, consumed, sent_, transfer.bytes.size(), transfer.envelope};
  const bool needs_long_buffer = !header.is_short() && transfer.registration == nullptr;
  if (needs_long_buffer && !staging_.has_long()) return false;

  const std::span<std::byte> part =
      transfer.bytes.subspan(transfer.cursor, std::min(max_piece_bytes, header.length - transfer.cursor));
  Piece& piece = at(sent_++) = {.header = header, .holds_long_buffer = needs_long_buffer};
  transfer.staged = header.is_short() || needs_long_buffer;
  if (transfer.staged) {
    piece.payload =
        header.is_short() ? staging_.for_short(header.number, part.size()) : staging_.take_long(part.size());
    std::ranges::copy(part, piece.payload.bytes.begin());
  } else {
    piece.payload = in_place(transfer, part);
  }
  transfer.cursor += part.size();
  if (transfer.cursor == header.length) piece.ends = &waiting_.pop();

  piece.on_credit = header.is_short() && bytes_on_credit_ + part.size() <= max_bytes_on_credit;
  if (piece.on_credit) bytes_on_credit_ += part.size();
  // Other confirmations ride on the peer's own pieces.
  if (!piece.on_credit || sent_ - released_ >= window / 2)
    piece.header.kind = Header::Kind::piece_to_confirm_at_once;

  if (header.is_short()) {
    endpoint.send(piece.operation, piece.header.bytes(), piece.payload);
  } else {
    endpoint.offer(piece.operation, piece.header.bytes(), piece.payload);
  }
  return true;
}

bool Outbox::finish_next() {
  if (finished_ == sent_) return false;
  const Piece& piece = at(finished_);
  if (!piece.operation.succeeded() || (finished_ >= confirmed_ && !piece.on_credit)) return false;
  if (piece.ends != nullptr) piece.ends->state = Transfer::State::done;
  ++finished_;
  return true;
}

bool Outbox::release_next() {
  if (released_ == std::min(finished_, confirmed_)) return false;
  const Piece& piece = at(released_++);
  if (piece.holds_long_buffer) staging_.return_long();
  if (piece.on_credit) bytes_on_credit_ -= piece.payload.bytes.size();
  return true;
}

bool Outbox::confirm(std::uint64_t count) {
  if (count > sent_) return false;
  confirmed_ = std::max(confirmed_, count);
  return true;
}

void Outbox::close() {
  for (std::uint64_t number = finished_; number < sent_; ++number) {
    Transfer* transfer = std::exchange(at(number).ends, nullptr);
    if (transfer != nullptr)
      transfer->state = number < confirmed_ ? Transfer::State::done : Transfer::State::failed;
  }
  waiting_.break_off();
}

void Outbox::for_each_done_on_credit(
    const std::function<void(const Header&, std::span<const std::byte>)>& visit) const {
  for (std::uint64_t number = confirmed_; number < finished_; ++number) {
    const Piece& piece = pieces_.at(number % window);
    visit(piece.header, piece.payload.bytes);
  }
}

}  // namespace gradwire::ucx
