#include "transport/verbs/receiver.hpp"

#include <algorithm>
#include <cstring>

#include <gradwire/error.hpp>

namespace gradwire::verbs {

void Receiver::post(Transfer& transfer) {
  queue_.post(transfer);
  if (ungranted_ == nullptr && transfer.state == Transfer::State::pending) ungranted_ = &transfer;
}

// While the sender has half a window of grants left, new ones wait, and then share a frame.
bool Receiver::grant() {
  Rail& first = *rails_.front();
  if (ungranted_ == nullptr || granted_ > received_ + message_window / 2 ||
      !first.can_post(FrameKind::grants))
    return false;
  Rail::Source frame;
  std::size_t filled = 0;
  for (; ungranted_ != nullptr && granted_ < received_ + message_window;
       ungranted_ = ungranted_->next, ++granted_) {
    if (ungranted_->bytes.size() <= eager_bytes(*ungranted_)) continue;
    if (filled == 0) frame = first.take_slot(message_window * sizeof(Grant));
    const Grant grant = grant_for(*ungranted_);
    std::memcpy(&frame.bytes[filled], &grant, sizeof grant);
    filled += sizeof grant;
  }
  if (filled == 0) return false;
  frame.bytes = frame.bytes.first(filled);
  first.send(FrameKind::grants, frame);
  return true;
}

Grant Receiver::grant_for(const Transfer& transfer) const {
  Grant grant{.message = granted_, .room = transfer.bytes.size()};
  if (transfer.registration == nullptr) return grant;
  grant.address = reinterpret_cast<std::uintptr_t>(transfer.bytes.data());
  std::ranges::transform(rails_, grant.keys.begin(),
                         [&](const auto& rail) { return rail->keys_of(*transfer.registration).rkey; });
  return grant;
}

bool Receiver::deliver() {
  bool moved = false;
  while (!queue_.empty()) {
    Transfer& transfer = queue_.front();
    const std::uint64_t before = transfer.cursor;
    if (before == 0 && !read_header(transfer)) break;
    if (transfer.length > eager_bytes(transfer) && !read_pieces(transfer))
      return moved || transfer.cursor != before;
    if (ungranted_ == &transfer) {
      ungranted_ = transfer.next;
      ++granted_;
    }
    queue_.finish_front();
    ++received_;
    moved = true;
  }
  return moved;
}

bool Receiver::read_header(Transfer& transfer) {
  Rail& rail = *rails_.front();
  if (rail.data().empty()) return false;
  const Rail::Frame& frame = rail.data().front();
  Header header{};
  if (frame.kind != FrameKind::header || frame.bytes.size() < sizeof header) refuse(broken_protocol);
  std::memcpy(&header, frame.bytes.data(), sizeof header);
  const std::span<const std::byte> payload = frame.bytes.subspan(sizeof header);
  if (payload.size() != (header.length <= eager_bytes(transfer) ? header.length : 0)) refuse(broken_protocol);
  transfer.length = header.length;
  transfer.envelope = header.envelope;
  if (transfer.length > transfer.bytes.size()) {
    queue_.finish_front(Transfer::State::too_long);
    refuse("a message was longer than expected");
  }
  std::copy_n(payload.data(), payload.size(), transfer.bytes.data());
  transfer.staged = !payload.empty();
  rail.release_front(rail.data());
  ++transfer.cursor;
  return true;
}

// Returns whether the message is whole. Writes leave one frame on each rail, and fragments one each.
bool Receiver::read_pieces(Transfer& transfer) {
  const Cut cut(transfer.length, rails_.size(), small_bytes);
  const bool in_place = transfer.registration != nullptr;
  transfer.staged = !in_place;
  for (; transfer.cursor <= (in_place ? cut.rails : cut.pieces); ++transfer.cursor) {
    const std::size_t piece = transfer.cursor - 1;
    Rail& rail = *rails_[piece % cut.rails];
    if (rail.data().empty()) return false;
    const Rail::Frame& frame = rail.data().front();
    const std::span<std::byte> place =
        in_place ? std::span<std::byte>{} : cut.piece_of(transfer.bytes.first(transfer.length), piece);
    if (frame.kind != (in_place ? FrameKind::written : FrameKind::fragment) ||
        frame.bytes.size() != place.size()) {
      refuse(broken_protocol);
    }
    std::copy_n(frame.bytes.data(), frame.bytes.size(), place.data());
    rail.release_front(rail.data());
  }
  return true;
}

// The pending receives fail only in drain(), since the peer can write into them until the rails are shut.
void Receiver::refuse(const char* reason) {
  has_refused_ = true;
  throw Error(reason);
}

bool Receiver::drain() {
  const bool any = !queue_.empty();
  try {
    if (!rails_.empty() && !has_refused_) deliver();
  } catch (const Error&) {
    // The link has failed already.
  }
  if (has_refused_ || !queue_.empty()) queue_.break_off();
  return any;
}

}  // namespace gradwire::verbs
