#include "transport/verbs/sender.hpp"

#include <algorithm>
#include <cstring>

#include <gradwire/error.hpp>

namespace gradwire::verbs {
namespace {

// Ports allow 1 GiB or so. Smaller writes finish often enough to show that a link is alive.
constexpr std::size_t max_write_bytes = std::size_t{4} << 20;

std::size_t write_limit(const Rails& rails) {
  std::size_t limit = max_write_bytes;
  for (const auto& rail : rails) {
    limit = std::min<std::size_t>(
        {limit, rail->path().near.port.max_message_bytes, rail->path().far.port.max_message_bytes});
  }
  return std::max(limit, small_bytes);
}

}  // namespace

void Sender::post(Transfer& transfer) {
  queue_.post(transfer);
  if (unissued_ == nullptr && transfer.state == Transfer::State::pending) unissued_ = &transfer;
}

bool Sender::progress() {
  bool moved = read_grants();
  moved |= retire();
  while (unissued_ != nullptr && !under_way_.full()) {
    const std::uint64_t before = unissued_->cursor;
    if (!issue(*unissued_)) return moved || unissued_->cursor != before;
    Marks marks{};
    std::ranges::transform(rails_, marks.begin(), &Rail::posted);
    under_way_.push(marks);
    unissued_ = unissued_->next;
    ++issued_;
    moved = true;
  }
  return moved;
}

bool Sender::read_grants() {
  Rail& rail = *rails_.front();
  const bool any = !rail.grants().empty();
  for (; !rail.grants().empty(); rail.release_front(rail.grants())) {
    const std::span<const std::byte> bytes = rail.grants().front().bytes;
    if (bytes.size() % sizeof(Grant) != 0) throw Error(broken_protocol);
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Grant)) {
      Grant grant;
      std::memcpy(&grant, &bytes[at], sizeof grant);
      grants_.at(grant.message % message_window) = grant;
    }
  }
  return any;
}

// Returns whether all of it is issued. The header does not wait for the grant: a receive that is too small
// gives none, and must still learn what came.
bool Sender::issue(Transfer& transfer) {
  if (transfer.cursor == 0 && !issue_header(transfer)) return false;
  const std::size_t length = transfer.bytes.size();
  if (length <= eager_bytes(transfer)) return true;
  const std::optional<Grant>& grant = grants_.at(issued_ % message_window);
  if (!grant || grant->message != issued_ || grant->room < length) return false;

  const bool in_place = transfer.registration != nullptr && grant->address != 0;
  const Cut cut(length, rails_.size(), in_place ? write_limit(rails_) : small_bytes);
  while (transfer.cursor <= cut.pieces) {
    if (!issue_piece(transfer, *grant, cut)) return false;
  }
  return true;
}

bool Sender::issue_header(Transfer& transfer) {
  Rail& rail = *rails_.front();
  if (!rail.can_post(FrameKind::header)) return false;
  const Header header{transfer.bytes.size(), transfer.envelope};
  const std::span<std::byte> payload =
      transfer.bytes.first(header.length <= eager_bytes(transfer) ? header.length : 0);
  const Rail::Source frame = rail.take_slot(sizeof header + payload.size());
  std::memcpy(frame.bytes.data(), &header, sizeof header);
  std::ranges::copy(payload, frame.bytes.data() + sizeof header);
  rail.send(FrameKind::header, frame);
  transfer.staged = !payload.empty();
  ++transfer.cursor;
  return true;
}

bool Sender::issue_piece(Transfer& transfer, const Grant& grant, const Cut& cut) {
  const std::size_t piece = transfer.cursor - 1;
  Rail& rail = *rails_[piece % cut.rails];
  std::optional<FrameKind> kind;
  if (grant.address == 0) {
    kind = FrameKind::fragment;
  } else if (cut.is_last_on_its_rail(piece)) {
    kind = FrameKind::written;
  }
  if (!rail.can_post(kind)) return false;

  const std::span<std::byte> bytes = cut.piece_of(transfer.bytes, piece);
  transfer.staged = transfer.registration == nullptr;
  const Rail::Source source = transfer.staged
                                  ? rail.take_slot(bytes.size())
                                  : Rail::Source{bytes, rail.keys_of(*transfer.registration).lkey};
  if (transfer.staged) std::ranges::copy(bytes, source.bytes.data());
  if (grant.address == 0) {
    rail.send(FrameKind::fragment, source);
  } else {
    rail.write(kind, source, grant.address + piece * cut.piece_bytes, grant.keys.at(piece % cut.rails));
  }
  ++transfer.cursor;
  return true;
}

bool Sender::retire() {
  const auto has_arrived = [&](const Marks& marks) {
    return std::equal(rails_.begin(), rails_.end(), marks.begin(),
                      [](const auto& rail, std::uint64_t mark) { return rail->finished() >= mark; });
  };
  const std::uint64_t before = done_;
  for (; !under_way_.empty() && has_arrived(under_way_.front()); ++done_) {
    under_way_.pop();
    queue_.finish_front();
  }
  return done_ != before;
}

// A peer that has the last message may be gone before its adapter can repeat a lost acknowledgement.
void Sender::break_off(std::uint64_t received) {
  retire();
  for (; done_ < std::min(received, issued_); ++done_) queue_.finish_front();
  queue_.break_off();
}

}  // namespace gradwire::verbs
