#include "transport/failover/conduit.hpp"

#include <algorithm>
#include <utility>

namespace gradwire::failover {
namespace {

using enum Transfer::State;

// Up to here a copy takes less time than to look for a receipt.
constexpr std::size_t quickly_copied_bytes = std::size_t{64} << 10;
// Up to here too, if it is made when there is nothing better to do. Larger messages tend to come in rows.
constexpr std::size_t idly_copied_bytes = Journal::max_message_bytes;
// Small messages share a receipt, which is due before the journal can be full.
constexpr std::size_t weight_of_a_receipt = Journal::capacity - 2 * Journal::weight_of(idly_copied_bytes);

}  // namespace

class Conduit::OwnersLink final : public Link {
 public:
  explicit OwnersLink(std::shared_ptr<Conduit> conduit) : conduit_(std::move(conduit)) {}
  OwnersLink(const OwnersLink&) = delete;
  OwnersLink& operator=(const OwnersLink&) = delete;
  ~OwnersLink() override { conduit_->release(); }

  void send(Transfer& transfer) override { conduit_->post(conduit_->sends_, &Link::send, transfer); }
  void receive(Transfer& transfer) override { conduit_->post(conduit_->receives_, &Link::receive, transfer); }
  void fence(Transfer& transfer) override { conduit_->post(conduit_->fences_, &Link::fence, transfer); }
  bool progress() override { return conduit_->progress(); }
  void watch(WaitSet& reasons) override { conduit_->watch(reasons); }

  [[nodiscard]] std::string failure() const override {
    const std::scoped_lock lock(conduit_->mutex_);
    const bool path_knows = conduit_->failure_.empty() && conduit_->payloads_;
    return path_knows ? conduit_->payloads_->failure() : conduit_->failure_;
  }

 private:
  std::shared_ptr<Conduit> conduit_;
};

std::unique_ptr<Link> Conduit::link_of(std::shared_ptr<Conduit> conduit) {
  return std::make_unique<OwnersLink>(std::move(conduit));
}

// The owner's calls.

void Conduit::post(StandIns& queue, Posting posting, Transfer& original) {
  const std::scoped_lock lock(mutex_);
  if (spare_.empty()) spare_.emplace_back();
  queue.splice(queue.end(), spare_, spare_.begin());
  queue.back() = {&original, {}};
  original.state = pending;
  const bool sends = &queue == &sends_;
  if (has_resumed_ || !sends) hand_to_path(queue.back(), posting);
  if (sends && sends_.size() == 1) end_sends(false);
}

bool Conduit::progress() {
  const std::scoped_lock lock(mutex_);
  bool moved = move();
  moved |= end_receives();
  // Large messages that arrive in a row share a receipt.
  if (owes_receipt_ && (!moved || receives_.empty())) send_receipt();
  moved |= end_sends(!moved);
  moved |= end_fences();
  return moved;
}

void Conduit::watch(WaitSet& reasons) {
  const std::scoped_lock lock(mutex_);
  if (owes_receipt_) send_receipt();
  if (payloads_) payloads_->watch(reasons);
  if (receipts_) receipts_->watch(reasons, !has_resumed_ || awaits_receipt());
  // The keeper, or watching itself, may have ended a stand-in.
  check_path();
  bool moved = end_receives();
  moved |= end_sends(true);
  moved |= end_fences();
  if (owes_receipt_) send_receipt();
  if (moved) reasons.wake_now();
}

// An owner whose sends are done may go in the middle of a move. The keeper then sees them across.
void Conduit::release() {
  const std::scoped_lock lock(mutex_);
  if (!sends_.empty() || !receives_.empty() || !fences_.empty() || !is_unsettled() || !call_keeper_) {
    drop_path();
    for (StandIns* queue : {&sends_, &receives_, &fences_}) queue->clear();
  }
  is_released_ = true;
  call_keeper();
}

// The keeper's calls.

Conduit::Status Conduit::tend() {
  const std::scoped_lock lock(mutex_);
  while (is_restless() && move()) {
  }
  if (is_released_ && !is_unsettled()) drop_path();
  wants_keeper_ = is_released_ || is_restless() || !trouble_.empty();
  return {.trouble = trouble_,
          .arrivals = arrived_sends_ + received(),
          .has_met_peer = has_met_peer_,
          .is_restless = is_restless(),
          .is_final = is_final_,
          .is_closed = is_released_ && is_final_ && !payloads_};
}

void Conduit::expect_path(bool is_expected) {
  const std::scoped_lock lock(mutex_);
  expects_path_ = is_expected;
}

void Conduit::adopt(Path path) {
  const std::scoped_lock lock(mutex_);
  while (listen()) {  // after a goodbye, the old path holds messages that nobody will send again
  }
  if (is_final_) return Receipts(std::move(path.receipts), received()).say_goodbye();
  if (payloads_) payloads_->sever();
  payloads_ = std::move(path.payloads);
  capabilities_ = path.capabilities;
  is_home_ = path.is_home;
  receipts_.emplace(std::move(path.receipts), received());
  resends_.clear();
  has_resumed_ = expects_path_ = owes_receipt_ = false;
  unheard_weight_ = untold_weight_ = 0;
  if (!trouble_.empty()) last_trouble_ = std::exchange(trouble_, "");
  wants_keeper_ = true;

  for (StandIn& send : sends_) send.transfer.state = idle;
  for (StandIn& receive : receives_) {
    if (receive.transfer.state != done) hand_to_path(receive, &Link::receive);
  }
  for (StandIn& fence : fences_) hand_to_path(fence, &Link::fence);
}

void Conduit::doubt(const std::string& trouble) {
  const std::scoped_lock lock(mutex_);
  note_trouble(trouble);
}

void Conduit::give_up(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  while (listen()) {
  }
  if (is_final_) return;
  failure_ = trouble_.empty() || reason.empty() ? trouble_ + reason : trouble_ + ". " + reason;
  make_final();
}

void Conduit::leave() {
  const std::scoped_lock lock(mutex_);
  call_keeper_ = nullptr;
  if (failure_.empty()) failure_ = trouble_;
  make_final();
}

// The path, which either thread drives.

void Conduit::hand_to_path(StandIn& stand_in, Posting posting) {
  if (!payloads_) return;
  Transfer& transfer = stand_in.transfer;
  transfer = *stand_in.original;
  transfer.reader = nullptr;
  if (!is_home_ && transfer.registration != nullptr) {
    if (transfer.registration->is_on_device()) {
      failure_ = last_trouble_ + (last_trouble_.empty() ? "" : ". ") +
                 "The transport that took its place cannot reach a GPU's memory";
      return drop_path();
    }
    transfer.registration = nullptr;
  }
  (*payloads_.*posting)(transfer);
}

bool Conduit::move() {
  bool moved = receipts_ && receipts_->flush();
  if (!has_resumed_) moved |= listen();
  if (!payloads_) return moved;
  moved |= payloads_->progress();
  for (; !resends_.empty() && resends_.front().transfer.state == done; resends_.pop_front()) {
    const Resend& resend = resends_.front();
    if (is_confirmed(resend.transfer, resend.bytes.size())) note_arrived(resend.number + 1);
  }
  check_path();
  return moved;
}

bool Conduit::listen() {
  if (!receipts_ || !receipts_->listen()) return false;
  if (const std::optional<std::uint64_t> heard = receipts_->heard()) {
    note_arrived(*heard);
    if (!has_resumed_) resume();
  }
  if (receipts_ && receipts_->has_heard_goodbye()) make_final();
  return true;
}

void Conduit::note_arrived(std::uint64_t sends) {
  arrived_sends_ = std::max(arrived_sends_, sends);
  journal_.keep_newest(ended_sends_ - std::min(arrived_sends_, ended_sends_));
}

void Conduit::resume() {
  const std::uint64_t heard = *receipts_->heard();
  if (heard < arrived_sends_ || heard > ended_sends_ + sends_.size()) {
    failure_ = last_trouble_ + (last_trouble_.empty() ? "" : ". ") +
               "A message that the adapter had confirmed was lost with it";
    return drop_path();
  }
  has_resumed_ = has_met_peer_ = true;
  std::uint64_t number = heard;
  journal_.for_each([&](const Journal::Entry& entry) {
    Resend& resend = resends_.emplace_back(Resend{number++, {entry.bytes().begin(), entry.bytes().end()}});
    resend.transfer = {
        .bytes = resend.bytes, .envelope = entry.envelope, .may_be_on_device = entry.may_be_on_device};
    payloads_->send(resend.transfer);
  });
  number = ended_sends_;
  for (StandIn& send : sends_) {
    if (number++ >= heard) hand_to_path(send, &Link::send);
  }
  if (!resends_.empty()) call_keeper();
}

// A direction that breaks fails all its transfers, so the newest tells.
void Conduit::check_path() {
  if (is_final_ || !payloads_ || !trouble_.empty()) return;
  const auto has_failed = [](const auto& queue) {
    return !queue.empty() && queue.back().transfer.state == failed;
  };
  if (has_failed(receives_) && receives_.front().transfer.state == too_long) return;
  if (has_failed(sends_) || has_failed(receives_) || has_failed(fences_) || has_failed(resends_)) {
    note_trouble(payloads_->failure());
  } else if (receipts_->has_failed()) {
    note_trouble(receipts_->failure());
  }
}

void Conduit::note_trouble(const std::string& trouble) {
  while (listen()) {
  }
  if (is_final_ || !trouble_.empty()) return;
  trouble_ = trouble.empty() ? "the connection failed" : trouble;
  call_keeper();
}

// What the peer sent before it left is still to be read, so the payloads' link stays if it is of any use.
void Conduit::make_final() {
  is_final_ = true;
  trouble_.clear();
  if (receipts_) receipts_->say_goodbye();
  receipts_.reset();
  if (has_resumed_) return;
  if (failure_.empty()) failure_ = "the connection was closed";
  payloads_.reset();
}

void Conduit::drop_path() {
  has_resumed_ = false;
  make_final();
  resends_.clear();
}

void Conduit::call_keeper() {
  wants_keeper_ = true;
  if (call_keeper_) call_keeper_();
}

// Ending the owner's transfers, on its own thread.

bool Conduit::end_sends(bool is_idle) {
  const std::uint64_t before = ended_sends_;
  for (; !sends_.empty(); ++ended_sends_) {
    const Transfer& send = sends_.front().transfer;
    if (send.state == pending && payloads_) break;
    const bool has_arrived = ended_sends_ < arrived_sends_;
    if (has_arrived || (send.state == done && can_let_go_of(send, is_idle))) {
      end_front(sends_, done);
    } else if (is_hopeless(send)) {
      end_front(sends_, failed);
    } else {
      break;
    }
  }
  return ended_sends_ != before;
}

// The oldest send has left.
bool Conduit::can_let_go_of(const Transfer& send, bool is_idle) {
  if (is_confirmed(send, send.bytes.size())) note_arrived(ended_sends_ + 1);
  if (is_final_ || ended_sends_ < arrived_sends_) return true;
  const bool is_quick = send.bytes.size() <= quickly_copied_bytes;
  if (!is_quick && !is_idle) return false;
  const bool fits_journal = is_small(send, send.bytes.size());
  unheard_weight_ += Journal::weight_of(send.bytes.size());
  if (fits_journal && (!is_quick || unheard_weight_ > weight_of_a_receipt / 2)) {
    unheard_weight_ = 0;
    while (listen()) {
    }
  }
  do {
    if (is_final_ || ended_sends_ < arrived_sends_ || (fits_journal && journal_.push(send))) return true;
  } while (listen());
  check_path();
  return is_final_;
}

bool Conduit::end_receives() {
  const std::size_t before = receives_.size();
  while (!receives_.empty()) {
    const auto& [original, receive] = receives_.front();
    if (receive.state != done && receive.state != too_long) {
      if (!is_hopeless(receive)) break;
      end_front(receives_, failed);
      continue;
    }
    original->length = receive.length;
    original->envelope = receive.envelope;
    ++ended_receives_;
    if (receive.state == too_long) {
      make_final();
    } else if (is_small(receive, receive.length)) {
      untold_weight_ += Journal::weight_of(receive.length);
    } else if (is_confirmed(receive, receive.length)) {
      untold_weight_ = 0;
    } else {
      owes_receipt_ = true;
    }
    end_front(receives_, receive.state);
  }
  if (untold_weight_ >= weight_of_a_receipt) send_receipt();
  return receives_.size() != before;
}

bool Conduit::end_fences() {
  const std::size_t before = fences_.size();
  while (!fences_.empty() &&
         (fences_.front().transfer.state == done || is_hopeless(fences_.front().transfer)))
    end_front(fences_, fences_.front().transfer.state == done ? done : failed);
  return fences_.size() != before;
}

void Conduit::end_front(StandIns& queue, Transfer::State state) {
  const auto& [original, transfer] = queue.front();
  original->staged = transfer.staged;
  original->state = state;
  spare_.splice(spare_.begin(), queue, queue.begin());
}

void Conduit::send_receipt() {
  owes_receipt_ = false;
  untold_weight_ = 0;
  if (!receipts_) return;
  receipts_->tell(received());
  if (!receipts_->is_flushed()) call_keeper();
}

// Both ends come to the same answer.
bool Conduit::is_small(const Transfer& transfer, std::size_t length) const {
  if (transfer.may_be_on_device && capabilities_.takes_device_memory) return length == 0;
  return length <= (capabilities_.eager_bytes > 0 ? capabilities_.eager_bytes : idly_copied_bytes);
}

// The transport itself vouches for it, so it needs no receipt.
bool Conduit::is_confirmed(const Transfer& transfer, std::size_t length) const {
  return capabilities_.eager_bytes > 0 && !is_small(transfer, length);
}

bool Conduit::is_hopeless(const Transfer& transfer) const {
  return is_final_ && (!payloads_ || transfer.state == failed);
}

bool Conduit::awaits_receipt() const { return !sends_.empty() && sends_.front().transfer.state == done; }

bool Conduit::is_restless() const {
  if (!payloads_ || !trouble_.empty()) return false;
  return !has_resumed_ || (!resends_.empty() && resends_.back().transfer.state == pending) ||
         (receipts_ && !receipts_->is_flushed());
}

bool Conduit::is_unsettled() const {
  return journal_.size() > 0 && (is_restless() || (!is_final_ && (expects_path_ || !trouble_.empty())));
}

std::uint64_t Conduit::received() const {
  const auto is_done = [](const StandIn& receive) { return receive.transfer.state == done; };
  return ended_receives_ + static_cast<std::uint64_t>(std::ranges::count_if(receives_, is_done));
}

}  // namespace gradwire::failover
