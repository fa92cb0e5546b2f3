#include "transport/shm/shm_link.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.hpp"
#include "base/mapping.hpp"
#include "transport/shm/segment.hpp"
#include "transport/shm/side_channel.hpp"
#include "transport/shm/slot_writer.hpp"
#include "transport/transfer_queue.hpp"

namespace gradwire::shm {
namespace {

// The builtin asks x86 for a line only to read it, unless the build is for newer processors alone.
void prefetch_for_writing(const void* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" ::"r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// No wake-up is lost because of the order of two pairs of sequentially consistent operations: a sleeper sets
// `asleep` and then looks for news, and its peer publishes news and then looks at `asleep`.
class ShmLink final : public Link {
 public:
  explicit ShmLink(Descriptor socket) : side_channel_(std::move(socket)) {}
  ShmLink(const ShmLink&) = delete;
  ShmLink& operator=(const ShmLink&) = delete;

  ~ShmLink() override {
    if (own_ != nullptr) own_->closed.exchange(1);
  }

  void offer_segment() {
    const Descriptor file = make_memory_file(sizeof(Segment));
    attach(file, &Segment::dialler, &Segment::acceptor);
    if (!side_channel_.send({Notice::Kind::segment}, file.get()))
      fail_with_errno("cannot pass shared memory");
  }

  void send(Transfer& transfer) override {
    sends_.post(transfer);
    if (own_ != nullptr && push()) wake_peer();
  }

  void receive(Transfer& transfer) override { receives_.post(transfer); }

  bool progress() override {
    if (own_ == nullptr) read_notices();
    const bool moved = own_ != nullptr && exchange();
    if (moved || !side_channel_.ended()) return moved;
    return break_off("the connection was closed");
  }

  void watch(WaitSet& reasons) override {
    if (sends_.empty() && loans_.empty() && receives_.empty()) return;
    read_notices();
    reasons.wake_on_readable(side_channel_.descriptor());
    if (!failure_.empty() && receives_.empty() && sends_.empty()) reasons.wake_now();
    if (own_ == nullptr) return;
    announced_sleep_ = true;
    own_->asleep.store(1);
    const bool can_receive = !receives_.empty() && arrived() != nullptr;
    const bool can_send = !sends_.empty() && vacant() != nullptr;
    if (can_receive || can_send || loan_returned()) reasons.wake_now();
  }

  [[nodiscard]] std::string failure() const override { return failure_; }

 private:
  void attach(const Descriptor& file, Side Segment::*own, Side Segment::*peer) {
    segment_ = Mapping(file, Mapping::Access::write);
    if (segment_.bytes().size() != sizeof(Segment))
      fail<Error>("the peer's shared memory has another layout");
    auto* segment = reinterpret_cast<Segment*>(segment_.bytes().data());
    own_ = &(segment->*own);
    peer_ = &(segment->*peer);
  }

  void read_notices() {
    try {
      while (const auto delivery = side_channel_.receive()) {
        const auto& [notice, file] = *delivery;
        if (notice.kind == Notice::Kind::wake) continue;
        if (!file) fail<Error>("the peer's memory did not arrive (raise `ulimit -n`)");
        if (notice.kind == Notice::Kind::region) {
          borrowed_[notice.region] = Mapping(file, Mapping::Access::read);
        } else if (own_ == nullptr) {
          attach(file, &Segment::acceptor, &Segment::dialler);
        }
      }
    } catch (const Error& error) {
      break_off(error.what());
    }
  }

  bool exchange() {
    if (std::exchange(announced_sleep_, false)) own_->asleep.store(0, std::memory_order_relaxed);
    const bool pushed = push();
    const bool pulled = pull();
    if (pushed || pulled) wake_peer();
    const bool returned = loan_returned();
    while (loan_returned()) loans_.finish_front();
    return pushed || pulled || returned;
  }

  void wake_peer() {
    if (peer_->asleep.load() != 0 && peer_->asleep.exchange(0) != 0) side_channel_.send({Notice::Kind::wake});
  }

  bool break_off(std::string_view reason) {
    if (failure_.empty()) failure_ = reason;
    const std::array had_transfers{sends_.break_off(), loans_.break_off(), receives_.break_off()};
    return std::ranges::count(had_transfers, true) > 0;
  }

  // Sending.

  // The peer's counter costs a cache miss, so it is read only when the old value does not suffice.
  bool peer_has_consumed(std::uint64_t slots) {
    if (seen_consumed_ < slots) seen_consumed_ = peer_->consumed.load();
    return seen_consumed_ >= slots;
  }

  bool loan_returned() { return !loans_.empty() && peer_has_consumed(loans_.front().cursor); }

  Slot* vacant() {
    const bool free = produced_ < slot_count || peer_has_consumed(produced_ - slot_count + 1);
    return free ? &own_->slots[produced_ % slot_count] : nullptr;
  }

  bool push() {
    const std::uint64_t before = produced_;
    while (!sends_.empty()) {
      Slot* slot = vacant();
      if (slot == nullptr) break;
      if (!fill_with_forget(*slot) && !fill_with_loan(*slot)) fill_with_copy(*slot);
      slot->stamp.store(static_cast<std::uint32_t>(++produced_));
    }
    return produced_ != before;
  }

  bool fill_with_forget(Slot& slot) {
    const auto gone = std::ranges::find_if(shown_, [](const auto& entry) { return entry.second.expired(); });
    if (gone == shown_.end()) return false;
    slot.kind = Slot::Kind::forget;
    slot.loan = {gone->first, 0};
    shown_.erase(gone);
    return true;
  }

  bool fill_with_loan(Slot& slot) {
    Transfer& transfer = sends_.front();
    const auto* shared = static_cast<const SharedRegion*>(transfer.registration);
    if (shared == nullptr || transfer.staged || transfer.bytes.empty() || !show(*shared)) return false;
    label(slot, Slot::Kind::loan, transfer);
    slot.loan = {*shared->id,
                 static_cast<std::uint64_t>(transfer.bytes.data() - shared->region.bytes.data())};
    transfer.cursor = produced_ + 1;
    loans_.push(sends_.pop());
    return true;
  }

  void fill_with_copy(Slot& slot) {
    Transfer& transfer = sends_.front();
    const std::size_t count = std::min(slot_bytes, transfer.bytes.size() - transfer.cursor);
    const std::byte* const from = transfer.bytes.data() + transfer.cursor;
    if (count == slot_bytes) {
      write_slot(slot.bulk.data(), from, contest_);
    } else {
      std::copy_n(from, count, slot.payload(count));
    }
    label(slot, Slot::Kind::copy, transfer);
    transfer.staged = true;
    transfer.cursor += count;
    if (transfer.cursor == transfer.bytes.size()) sends_.finish_front();
  }

  static void label(Slot& slot, Slot::Kind kind, const Transfer& transfer) {
    slot.kind = kind;
    slot.length = transfer.bytes.size();
    slot.envelope = transfer.envelope;
  }

  bool show(const SharedRegion& shared) {
    if (shown_.contains(*shared.id)) return true;
    if (!side_channel_.send({Notice::Kind::region, *shared.id}, shared.region.file)) return false;
    shown_.emplace(*shared.id, shared.id);
    return true;
  }

  // Receiving.

  [[nodiscard]] Slot* arrived() const {
    Slot& slot = peer_->slots[consumed_ % slot_count];
    return slot.stamp.load() == static_cast<std::uint32_t>(consumed_ + 1) ? &slot : nullptr;
  }

  // Returns after each message, so that the caller can pass it on while it is in the cache.
  bool pull() {
    if (receives_.empty()) return false;
    const Transfer& transfer = receives_.front();
    bool any = false;
    while (transfer.state == Transfer::State::pending) {
      Slot* slot = arrived();
      if (slot == nullptr) break;
      any = true;
      if (consume(*slot)) own_->consumed.store(++consumed_);
    }
    // An answer is likely, and the peer has probably not begun to poll the slot that will hold it.
    if (any) prefetch_for_writing(&own_->slots[produced_ % slot_count]);
    return any;
  }

  bool consume(Slot& slot) {
    if (slot.kind == Slot::Kind::forget) {
      borrowed_.erase(slot.loan.region);
      return true;
    }
    Transfer& transfer = receives_.front();
    if (transfer.cursor == 0) {
      transfer.length = slot.length;
      transfer.envelope = slot.envelope;
    }
    if (transfer.length > transfer.bytes.size()) {
      receives_.finish_front(Transfer::State::too_long);
      break_off("a message was longer than expected");
      return false;
    }
    if (slot.kind == Slot::Kind::loan) {
      if (!read_loan(slot.loan, transfer)) return false;
    } else {
      const std::size_t count = std::min(slot_bytes, transfer.length - transfer.cursor);
      absorb(transfer, {slot.payload(count), count});
    }
    if (transfer.cursor == transfer.length) receives_.finish_front();
    return true;
  }

  bool read_loan(Loan loan, Transfer& transfer) {
    if (!borrowed_.contains(loan.region)) read_notices();
    const auto found = borrowed_.find(loan.region);
    const std::span<std::byte> region =
        found == borrowed_.end() ? std::span<std::byte>{} : found->second.bytes();
    if (transfer.state != Transfer::State::pending || transfer.cursor != 0 || loan.offset > region.size() ||
        transfer.length > region.size() - loan.offset) {
      break_off("the peer pointed outside its shared memory");
      return false;
    }
    absorb(transfer, region.subspan(loan.offset, transfer.length));
    // A sender that gave up may have reused its buffer meanwhile. Unlike a load, this stays behind the reads.
    if (peer_->closed.fetch_or(0) == 0) return true;
    break_off("the connection was closed");
    return false;
  }

  static void absorb(Transfer& transfer, std::span<const std::byte> piece) {
    if (transfer.reader != nullptr) {
      transfer.reader->read(transfer.cursor, piece);
    } else {
      // GCC 12 makes a slow loop of ranges::copy from const bytes.
      std::copy_n(piece.data(), piece.size(), transfer.bytes.data() + transfer.cursor);
    }
    transfer.cursor += piece.size();
  }

  SideChannel side_channel_;
  Mapping segment_;
  Side* own_ = nullptr;
  Side* peer_ = nullptr;
  bool announced_sleep_ = false;
  std::string failure_;

  TransferQueue sends_;
  TransferQueue loans_;  // a loan's cursor is the count of consumed slots that returns it
  std::uint64_t produced_ = 0;
  std::uint64_t seen_consumed_ = 0;
  StoreContest contest_;
  std::map<std::uint64_t, std::weak_ptr<const std::uint64_t>> shown_;

  TransferQueue receives_;
  std::uint64_t consumed_ = 0;
  std::map<std::uint64_t, Mapping> borrowed_;
};

std::uint64_t next_region_id() {
  static std::atomic<std::uint64_t> count{0};
  return ++count;
}

}  // namespace

SharedRegion::SharedRegion(const Region& region)
    : region(region), id(std::make_shared<const std::uint64_t>(next_region_id())) {}

std::unique_ptr<Link> make_dialling_link(Descriptor socket) {
  auto link = std::make_unique<ShmLink>(std::move(socket));
  link->offer_segment();
  return link;
}

std::unique_ptr<Link> make_accepting_link(Descriptor socket) {
  return std::make_unique<ShmLink>(std::move(socket));
}

}  // namespace gradwire::shm
