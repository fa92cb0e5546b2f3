#include "transport/ucx/inbox.hpp"

#include <algorithm>
#include <utility>

namespace gradwire::ucx {

bool Inbox::take(const Header& header, const Arrival& arrival) {
  if (header.number < consumed_) return true;
  const bool is_well_formed = header.is_short() ? arrival.offer == nullptr && arrival.size == header.length
                                                : arrival.offer != nullptr && arrival.size <= max_piece_bytes;
  if (!is_well_formed || header.number - consumed_ >= window) return false;
  Piece& piece = at(header.number);
  if (piece.has_come) return true;
  piece = {.has_come = true, .header = header, .size = arrival.size, .offer = arrival.offer};
  if (header.is_short()) {
    piece.staged = staging_.for_short(header.number, arrival.size).bytes;
    std::copy_n(arrival.payload, arrival.size, piece.staged.begin());
  }
  return true;
}

bool Inbox::progress(Endpoint& endpoint) {
  bool moved = false;
  while (match_next(&endpoint) || consume_next()) moved = true;
  moved |= confirm(endpoint);
  // The owner may stop making progress once its receive is done, so the confirmation must have left by then.
  if (!owes_confirmation_ && !confirming_.running) moved |= hand_over();
  return moved;
}

bool Inbox::progress_alone() {
  bool moved = false;
  while (consume_next() || (consumed_ == matched_ && match_next(nullptr))) moved = true;
  moved |= hand_over();
  for (std::uint64_t number = consumed_; number < matched_; ++number) {
    if (Transfer* transfer = std::exchange(at(number).ends, nullptr)) {
      transfer->state = Transfer::State::failed;
      moved = true;
    }
  }
  return (!waiting_.empty() && waiting_.break_off()) || moved;
}

bool Inbox::match_next(Endpoint* endpoint) {
  Piece& piece = at(matched_);
  if (waiting_.empty() || matched_ - consumed_ == window || !piece.has_come) return false;
  Transfer& transfer = waiting_.front();
  if (transfer.cursor == 0) {
    transfer.length = piece.header.length;
    transfer.envelope = piece.header.envelope;
  }
  if (transfer.length > transfer.bytes.size()) {
    waiting_.finish_front(Transfer::State::too_long);
    return refuse("a message was longer than expected");
  }
  if (piece.header.length != transfer.length ||
      piece.size != std::min(max_piece_bytes, transfer.length - transfer.cursor)) {
    // Earlier pieces may still be on their way into the transfer.
    return consumed_ == matched_ && refuse("a message is damaged");
  }

  const bool is_short = piece.header.is_short();
  transfer.staged = is_short || transfer.registration == nullptr;
  if (!is_short && (endpoint == nullptr || (transfer.staged && !staging_.has_long()))) return false;
  piece.destination = transfer.bytes.subspan(transfer.cursor, piece.size);
  if (!is_short) {
    const Buffer room =
        transfer.staged ? staging_.take_long(piece.size) : in_place(transfer, piece.destination);
    if (transfer.staged) piece.staged = room.bytes;
    endpoint->fetch(piece.operation, piece.offer, room);
  }
  transfer.cursor += piece.size;
  if (transfer.cursor == transfer.length) piece.ends = &waiting_.pop();
  ++matched_;
  return true;
}

bool Inbox::refuse(const char* objection) {
  objection_ = objection;
  waiting_.break_off();
  return true;
}

bool Inbox::consume_next() {
  Piece& piece = at(consumed_);
  if (consumed_ == matched_ || !piece.operation.succeeded()) return false;
  std::ranges::copy(piece.staged, piece.destination.begin());
  if (!piece.header.is_short() && !piece.staged.empty()) staging_.return_long();
  if (piece.ends != nullptr) filled_.push(*piece.ends);
  owes_confirmation_ |= piece.header.kind == Header::Kind::piece_to_confirm_at_once;
  piece.has_come = false;
  ++consumed_;
  return true;
}

bool Inbox::confirm(Endpoint& endpoint) {
  if (!owes_confirmation_ || confirming_.running) return false;
  owes_confirmation_ = false;
  confirmation_.consumed = consumed_;
  endpoint.send(confirming_, confirmation_.bytes(), {});
  return true;
}

bool Inbox::hand_over() {
  const bool any = !filled_.empty();
  while (!filled_.empty()) filled_.finish_front();
  return any;
}

}  // namespace gradwire::ucx
