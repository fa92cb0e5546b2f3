#include "collective/itinerary.hpp"

#include <algorithm>

namespace gradwire {
namespace {

// Even an empty block has one: its message carries the signature.
std::size_t count_slices(std::size_t bytes, std::size_t limit) {
  return bytes <= limit ? 1 : (bytes - 1) / limit + 1;
}

// Slices are about equal, since a short last one would be copied rather than moved in place.
std::span<std::byte> slice_of(std::span<std::byte> block, std::size_t slice, std::size_t limit) {
  const std::size_t lines = block.size() / (count_slices(block.size(), limit) * cache_line) + 1;
  const std::size_t bytes = std::min(lines * cache_line, limit);
  const std::size_t start = std::min(slice * bytes, block.size());
  return block.subspan(start, std::min(bytes, block.size() - start));
}

}  // namespace

void Itinerary::begin(const Pass& pass) {
  *this = {};
  pass_ = &pass;
  if (pass.schedule->rounds.empty()) return;
  const std::size_t largest = std::max(pass.source.largest_block, pass.target.largest_block);
  slices_ = pass.is_rehearsal ? 1 : count_slices(largest, pass.slice_limit());
  if (pass.schedule->blocks > 1)
    blocks_at_a_time_ =
        static_cast<int>(std::max<std::size_t>(pass.slice_limit() / std::max<std::size_t>(largest, 1), 1));
}

bool Itinerary::next(Message& message) {
  bool found = false;
  for (; !found && first_slice_ < slices_; move_on()) found = cut(message);
  return found;
}

// The room has the layout of the buffer, unless one group of slices takes less.
std::size_t Itinerary::room_for_partials() const {
  const std::size_t for_a_group =
      static_cast<std::size_t>(pass_->schedule->blocks) * slices_at_a_time * max_slice_bytes;
  return std::min(pass_->target.bytes.size() * pass_->widening, for_a_group);
}

const Leg& Itinerary::leg() const {
  const Round& round = pass_->schedule->rounds[round_];
  return receives_ ? round.receive : round.send;
}

bool Itinerary::cut(Message& message) const {
  const Round& round = pass_->schedule->rounds[round_];
  const BlockRange range = wraps_ ? leg().wrapped : leg().blocks;
  const int done = blocks_done_ - (wraps_ ? leg().blocks.count : 0);
  const int from = std::max(done, 0);
  const int to = std::min(done + blocks_at_a_time_, range.count);
  if (from >= to) return false;

  using enum Message::Action;
  const BlockLayout& layout = receives_ ? pass_->target : pass_->source;
  message.action = !receives_ ? send : round.reduces ? reduce : receive;
  message.is_partial = leg().is_partial;
  message.completes = round.completes;
  message.peer = leg().peer;
  message.blocks = {range.first + from, to - from};
  message.place = layout.of(message.blocks);
  if (slices_ > 1) message.place = slice_of(message.place, slice_, pass_->slice_limit());
  message.track = slice_;
  if (pass_->keeps_partials_apart) place_partial(message);
  return slice_ == 0 || !message.place.empty();
}

void Itinerary::place_partial(Message& message) const {
  const std::span<std::byte> buffer = pass_->target.bytes;
  if (room_for_partials() == buffer.size() * pass_->widening) {
    message.partial_offset = static_cast<std::size_t>(message.place.data() - buffer.data()) * pass_->widening;
  } else {
    message.track = slice_ % slices_at_a_time;
    message.partial_offset =
        (static_cast<std::size_t>(message.blocks.first) * slices_at_a_time + message.track) * max_slice_bytes;
  }
}

void Itinerary::move_on() {
  const std::vector<Round>& rounds = pass_->schedule->rounds;
  const Round& round = rounds[round_];
  wraps_ = !wraps_ && leg().wrapped.count > 0;
  if (wraps_) return;
  receives_ = !receives_;
  if (receives_) return;
  blocks_done_ += blocks_at_a_time_;
  if (blocks_done_ < std::max(round.send.count(), round.receive.count())) return;
  blocks_done_ = 0;
  if (++slice_ < std::min(first_slice_ + slices_at_a_time, slices_)) return;
  if (++round_ == rounds.size()) {
    round_ = 0;
    first_slice_ += slices_at_a_time;
  }
  slice_ = first_slice_;
}

}  // namespace gradwire
