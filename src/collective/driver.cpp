#include "collective/driver.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/waiting.hpp"

namespace gradwire {

Driver::Driver(std::shared_ptr<Session> session, std::uint64_t context, Group group)
    : session_(std::move(session)),
      context_(context),
      collectives_(*session_, pump_, context, std::move(group)),
      spinner_(*session_),
      pump_(*session_, *this) {
  stirred_.reserve(1);
  busy_.reserve(1);
  session_->open(context_, *this, &collectives_.group());
}

Driver::~Driver() { close(); }

Lane& Driver::messages(int sender, int receiver) {
  const bool sends = sender == group().rank;
  const int peer = sends ? receiver : sender;
  if (messages_.empty()) messages_.resize(2 * group().members.size());
  std::unique_ptr<Lane>& lane = messages_[2 * static_cast<std::size_t>(peer) + (sends ? 1 : 0)];
  if (lane) return *lane;

  Group pair{{group().job_rank(sender), group().job_rank(receiver)}, sends ? 0 : 1};
  const std::uint64_t context = message_context(context_, pair.members[0], pair.members[1]);
  lane = std::make_unique<Lane>(*session_, pump_, context, std::move(pair));
  std::unique_lock lock(mutex_);
  lanes_.push_back(lane.get());
  lock.unlock();
  session_->open_messages(context, group().job_rank(peer), *lane);
  return *lane;
}

void Driver::require_receiver(const Lane& lane) {
  if (const Fault* departure = lane.departure(); departure != nullptr && !closed_)
    session_->raise(*departure);
}

std::vector<Lane*> Driver::all_lanes() const {
  const std::scoped_lock lock(mutex_);
  return lanes_;
}

std::string Driver::way_to(Device device) const {
  for (const Lane* lane : all_lanes()) {
    if (const GpuBackend* backend = lane->gpu(); backend != nullptr && backend->device() == device)
      return backend->way();
  }
  return session_->transport_names();
}

TrafficStats Driver::traffic() const {
  const std::scoped_lock lock(mutex_);
  TrafficStats total;
  for (const Lane* lane : lanes_) {
    const TrafficStats part = lane->traffic();
    total.sent_bytes += part.sent_bytes;
    total.received_bytes += part.received_bytes;
    total.staged_bytes += part.staged_bytes;
  }
  return total;
}

void Driver::start(Lane& lane, Call& call) {
  const bool never_waits = lane.group().size() == 1 && lane.gpu() == nullptr;
  enqueue(lane, call, !never_waits);
  if (never_waits) pump_.work_until(call.ended);
}

// The peer may need another lane's call to end before it makes this one, so those go to the pump together.
void Driver::run(Lane& lane, Call& call) {
  const Waiting waiting;
  if (is_busy() || is_over() || !lane.take_engine(call)) {
    enqueue(lane, call, false);
  } else if (lane.run_unaided(call, spinner_, closed_)) {
    return;
  } else {
    hand_to_pump(lane, call);
    lane.await(call, Spinner::Manner::sleep);
  }
  wait(lane, call);
}

void Driver::hand_to_pump(Lane& lane, Call& call) {
  const std::scoped_lock engine_lock(pump_.mutex());
  const std::scoped_lock lock(mutex_);
  lane.adopt(call);
  stir(lane);
}

void Driver::wait(Lane& lane, Call& call) {
  if (!call.ended) lane.await(call, Spinner::Manner::spin);
  if (call.outcome == Call::Outcome::closed)
    fail<Cancelled>("{}: the communicator is closed", lane.name_of(call));
  if (call.outcome == Call::Outcome::job_failed) session_->fault().raise(lane.name_of(call));
}

void Driver::enqueue(Lane& lane, Call& call, bool in_background) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return call.end(Call::Outcome::closed);
  if (in_background) pump_.start_background();
  // If the lane had calls, some thread already has the job of driving it.
  if (!lane.push(call)) return;
  stir(lane);
  if (in_background) pump_.wake_background();
}

void Driver::stir(Lane& lane) {
  if (std::ranges::count(stirred_, &lane) == 0) stirred_.push_back(&lane);
  has_stirred_ = true;
  pump_.wake_waiter();
}

void Driver::take_stirred() {
  const std::scoped_lock lock(mutex_);
  for (Lane* lane : stirred_) {
    if (std::ranges::count(busy_, lane) == 0) busy_.push_back(lane);
  }
  stirred_.clear();
  has_busy_ = true;
  has_stirred_ = false;
}

bool Driver::advance(WaitSet* reasons_if_idle) {
  if (is_over()) return end_all(closed_ ? Call::Outcome::closed : Call::Outcome::job_failed);
  if (has_stirred_) take_stirred();
  bool moved = false;
  for (Lane* lane : busy_) moved |= lane->advance();
  std::erase_if(busy_, [](const Lane* lane) { return !lane->has_queue(); });
  if (busy_.empty()) has_busy_ = false;
  if (moved || reasons_if_idle == nullptr) return moved;
  for (Lane* lane : busy_) lane->watch(*reasons_if_idle);
  return false;
}

bool Driver::end_all(Call::Outcome outcome) {
  take_stirred();
  busy_.clear();
  has_busy_ = false;
  bool any = false;
  for (Lane* lane : all_lanes()) any |= lane->end_all(outcome);
  return any;
}

void Driver::close() {
  std::call_once(close_once_, [&] {
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    wake();
    pump_.stop();
    session_->close(context_);
  });
}

void Driver::wake() {
  if (is_over()) {
    const std::scoped_lock lock(mutex_);
    for (const Lane* lane : lanes_) lane->interrupt();
  }
  pump_.wake();
}

}  // namespace gradwire
