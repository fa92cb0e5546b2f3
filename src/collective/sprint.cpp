#include "collective/sprint.hpp"

#include <bit>
#include <utility>

namespace gradwire {

using enum Transfer::State;

Sprint::Sprint(Links& links, int rank, int size) : links_(links), rank_(rank) {
  reduction_.receive = &receive_;
  reduction_.ranks = size;
}

void Sprint::begin(const RankSchedule& schedule, const Signature& signature, std::span<std::byte> values,
                   const Arithmetic& arithmetic) {
  if (std::exchange(linked_, &schedule) != &schedule) links_.ask_for_all(schedule);
  rounds_ = schedule.rounds;
  values_ = send_.bytes = reduction_.values = values;
  reduction_.arithmetic = &arithmetic;
  send_.envelope = reduction_.expected = std::bit_cast<Envelope>(signature);
}

bool Sprint::progress() {
  bool moved = false;
  for (; !rounds_.empty(); rounds_ = rounds_.subspan(1)) {
    if (!is_posted_ && !post(rounds_.front())) return moved;
    moved |= !std::exchange(is_posted_, true);
    if (send_.state == pending && (out_ != in_ || receive_.state != pending)) moved |= out_->progress();
    if (receive_.state == pending) moved |= in_->progress();
    if (!land(rounds_.front())) return moved;
    is_posted_ = false;
  }
  return true;
}

void Sprint::watch(WaitSet& reasons) {
  if (send_.state == pending && (out_ != in_ || receive_.state != pending)) out_->watch(reasons);
  if (receive_.state == pending) in_->watch(reasons);
}

bool Sprint::post(const Round& round) {
  const bool sends = round.send.count() > 0;
  const bool receives = round.receive.count() > 0;
  const Connection* to = sends ? links_.to(round.send.peer) : nullptr;
  const Connection* from = receives ? links_.to(round.receive.peer) : nullptr;
  if (sends != (to != nullptr) || receives != (from != nullptr)) return false;
  out_ = sends ? to->link.get() : nullptr;
  in_ = receives ? from->link.get() : nullptr;
  if (sends) out_->send(send_);
  if (!receives) return true;
  const bool reads = round.reduces && from->capabilities.shows_in_place && send_.state != pending;
  reduction_.completes = round.completes;
  reduction_.peer_is_lower = round.receive.peer < rank_;
  receive_.reader = reads ? &reduction_ : nullptr;
  receive_.bytes =
      round.reduces && !reads ? std::span(scratch_.reserve(values_.size()), values_.size()) : values_;
  in_->receive(receive_);
  return true;
}

// Returns whether the round is over.
bool Sprint::land(const Round& round) {
  const bool has_arrived = in_ != nullptr && (receive_.state == done || receive_.state == too_long);
  if (has_arrived &&
      !links_.check(round.receive.peer, receive_, send_.envelope, receive_.length == values_.size()))
    return false;
  if (send_.state == failed || receive_.state == failed) {
    links_.report_failure((send_.state == failed ? round.send : round.receive).peer);
    return false;
  }
  if (send_.state == pending || receive_.state == pending) return false;
  if (round.reduces && has_arrived && receive_.reader == nullptr) reduction_.read(0, receive_.bytes);
  if (out_ != nullptr) links_.count(true, values_.size(), send_.staged);
  if (in_ != nullptr) links_.count(false, values_.size(), receive_.staged);
  return true;
}

}  // namespace gradwire
