#include "collective/pipeline.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "collective/allocator.hpp"
#include "collective/gpu/ferry.hpp"

namespace gradwire {

using enum Message::Action;

void Pipeline::begin(const Job& job) {
  job_ = job;
  begin_pass();
}

void Pipeline::begin_pass() {
  itinerary_.begin(pass());
  has_more_ = true;
  partials_ = nullptr;
  if (pass().keeps_partials_apart) {
    const std::size_t bytes = itinerary_.room_for_partials();
    partials_ = job_.ferry != nullptr ? job_.ferry->reserve(bytes) : room_for_partials_.reserve(bytes);
  }
  if (std::exchange(linked_, pass().schedule) != pass().schedule) links_.ask_for_all(*linked_);
  if (!pass().in_place && !pass().is_rehearsal) copy_own_block();
}

void Pipeline::copy_own_block() {
  const BlockRange own{rank_, 1};
  const std::span<std::byte> from = pass().source.of(own);
  const std::span<std::byte> to = pass().target.of(own);
  if (from.empty() || to.empty() || from.data() == to.data()) return;
  if (job_.ferry != nullptr) return job_.ferry->copy(to.data(), from);
  std::copy_n(from.data(), from.size(), to.data());
}

void Pipeline::end_pass() {
  if (pass().folds) {
    const std::span<std::byte> values = pass().source.bytes;
    job_.arithmetic->fold(pass().target.bytes.data(), size_,
                          room_for_partials_.reserve(values.size() * job_.arithmetic->widening), values);
  }
  job_.plan = {job_.plan.back(), nullptr};
  if (finished()) return;
  job_.ferry = nullptr;  // on a GPU, only a barrier comes second
  begin_pass();
}

template <class Visitor>
void Pipeline::for_each_busy_link(Visitor visit) {
  std::array<Link*, window_size> links;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  Link** end = links.data();
  for (std::size_t index = oldest_; index < admitted_; ++index) {
    const Operation& operation = at(index);
    if (operation.transfer.state != Transfer::State::pending) continue;
    Link* link = operation.connection->link.get();
    if (std::find(links.data(), end, link) == end) *end++ = link;
  }
  for (Link* link : std::span(links.data(), end)) visit(*link);
}

bool Pipeline::progress() {
  bool moved = false;
  while (admit_next()) moved = true;
  for_each_busy_link([&](Link& link) { moved |= link.progress(); });
  moved |= advance_all();
  if (oldest_ < admitted_ || has_more_ || (job_.ferry != nullptr && job_.ferry->is_copying())) return moved;
  end_pass();
  return true;
}

void Pipeline::watch(WaitSet& reasons) {
  for_each_busy_link([&](Link& link) { link.watch(reasons); });
}

// Blocks are compared by number, not by address. An empty one thus keeps its order too, and no rank passes a
// message on before it has checked the signature of the one that came before.
bool Pipeline::admit_next() {
  if (!has_more_ || admitted_ - oldest_ == window_size) return false;
  Operation& operation = at(admitted_);
  const Message& message = operation.message;
  has_more_ = itinerary_.next(operation.message);
  if (!has_more_) return false;
  operation.phase = Phase::waiting;
  operation.transfer.state = Transfer::State::idle;
  operation.rivals = operation.follows = 0;
  for (std::size_t index = oldest_; index < admitted_; ++index) {
    const Operation& earlier = at(index);
    if (earlier.phase == Phase::settled) continue;
    const auto distance = static_cast<std::uint32_t>(admitted_ - index);
    const bool sends = earlier.message.action == send;
    if (earlier.message.peer == message.peer && sends == (message.action == send))
      operation.follows = distance;
    if (pass().in_place && !(sends && message.action == send) && earlier.message.shares_bytes_with(message))
      operation.rivals |= 1U << distance;
  }
  advance(admitted_++);
  return !links_.is_stuck();
}

bool Pipeline::advance_all() {
  bool moved = false;
  const Operation* failed = nullptr;
  for (std::size_t index = oldest_; index < admitted_ && !links_.is_stuck(); ++index) {
    moved |= advance(index);
    if (at(index).transfer.state == Transfer::State::failed) failed = &at(index);
  }
  if (failed != nullptr) links_.report_failure(failed->message.peer);
  while (oldest_ < admitted_ && at(oldest_).phase == Phase::settled) ++oldest_;
  return moved;
}

bool Pipeline::advance(std::size_t index) {
  Operation& operation = at(index);
  const Phase before = operation.phase;
  const bool sends = operation.message.action == send;
  if (operation.phase == Phase::waiting && load(index)) operation.phase = Phase::loading;
  if (operation.phase == Phase::loading && post(index)) operation.phase = Phase::moving;
  if (operation.phase == Phase::moving) {
    const Transfer::State state = operation.transfer.state;
    if (state != Transfer::State::done && state != Transfer::State::too_long) return before != Phase::moving;
    operation.staged |= operation.transfer.staged;
    if (!sends && !check(operation)) return false;
    operation.phase = Phase::arrived;
  }
  if (operation.phase >= Phase::arrived && operation.phase < Phase::settled &&
      (sends || (job_.ferry == nullptr ? land_on_host(index) : land_on_gpu(index))))
    settle(operation);
  return operation.phase != before;
}

Pipeline::Clearance Pipeline::clearance_of(std::size_t index) const {
  Clearance clearance = Clearance::free;
  for (std::uint32_t rivals = at(index).rivals; rivals != 0; rivals &= rivals - 1) {
    const std::size_t earlier = index - static_cast<std::size_t>(std::countr_zero(rivals));
    if (earlier < oldest_ || at(earlier).phase == Phase::settled) continue;
    if (at(earlier).message.action != send || at(earlier).phase != Phase::moving) return Clearance::blocked;
    clearance = Clearance::being_sent;
  }
  return clearance;
}

// A reduce lands in scratch, and can so be posted early, unless its link shows the bytes in place. Then it is
// worth waiting for the block, but not for a send of it, which may itself wait for the peer's same reduce.
bool Pipeline::load(std::size_t index) {
  Operation& operation = at(index);
  const Message& message = operation.message;
  operation.connection = links_.to(message.peer);
  if (operation.connection == nullptr) return false;
  const Connection& connection = *operation.connection;
  const Clearance clearance = clearance_of(index);
  const bool can_read = connection.capabilities.shows_in_place && job_.ferry == nullptr;
  if (message.action == reduce ? can_read && clearance == Clearance::blocked : clearance != Clearance::free)
    return false;

  const Allocation* allocation = (message.action == send ? pass().source : pass().target).allocation;
  const std::size_t widest = message.place.size() * pass().widening;
  Transfer& transfer = operation.transfer;
  transfer.bytes = pass().is_rehearsal ? std::span<std::byte>{} : message.place;
  transfer.registration = allocation == nullptr || pass().is_rehearsal
                              ? nullptr
                              : allocation->registrations[connection.carrier].get();
  transfer.reader = nullptr;
  transfer.envelope = envelope_of(message);
  transfer.may_be_on_device = false;
  if (message.action == reduce) {
    transfer.bytes = {message.place.data(), widest};  // only its size counts
    prepare_reduction(operation);
  } else if (message.is_partial && partials_ != nullptr) {
    transfer.bytes = {partial_of(message), widest};
    transfer.registration = job_.ferry != nullptr ? nullptr : room_for_partials_.registration_for(connection);
  }
  operation.staged =
      job_.ferry != nullptr && job_.ferry->load(index % window_size, message.action, connection, transfer);
  if (message.action != reduce || job_.ferry != nullptr) return true;
  if (can_read && clearance == Clearance::free) {
    transfer.reader = &operation.reduction;
  } else {
    if (spare_scratch_.empty()) spare_scratch_.push_back(std::make_unique<Workspace>());
    operation.scratch = std::move(spare_scratch_.back());
    spare_scratch_.pop_back();
    transfer.bytes = {operation.scratch->reserve(max_slice_bytes), widest};
    transfer.registration = operation.scratch->registration_for(connection);
  }
  return true;
}

void Pipeline::prepare_reduction(Operation& operation) const {
  const Message& message = operation.message;
  Reducer& reduction = operation.reduction;
  reduction.receive = &operation.transfer;
  reduction.expected = operation.transfer.envelope;
  reduction.arithmetic = job_.arithmetic;
  reduction.values = message.place;
  reduction.partial = partial_of(message);
  reduction.ranks = size_;
  reduction.is_partial = message.is_partial;
  reduction.completes = message.completes;
  reduction.peer_is_lower = message.peer < rank_;
}

bool Pipeline::post(std::size_t index) {
  Operation& operation = at(index);
  const std::size_t ahead = index - operation.follows;
  if (ahead != index && ahead >= oldest_ && at(ahead).phase < Phase::moving) return false;
  if (job_.ferry != nullptr && job_.ferry->is_busy(index % window_size)) return false;
  Link& link = *operation.connection->link;
  operation.message.action == send ? link.send(operation.transfer) : link.receive(operation.transfer);
  return true;
}

// A reduce may bring an input, which is shorter than a partial result.
bool Pipeline::check(const Operation& operation) {
  const Transfer& transfer = operation.transfer;
  const bool fits = transfer.length == transfer.bytes.size() ||
                    (operation.message.action == reduce && transfer.length == operation.message.place.size());
  return links_.check(operation.message.peer, transfer, envelope_of(operation.message), fits);
}

// These two return whether what has arrived is now in its place.
bool Pipeline::land_on_host(std::size_t index) {
  Operation& operation = at(index);
  if (!operation.scratch) return true;
  if (clearance_of(index) != Clearance::free) return false;
  operation.reduction.read(0, operation.transfer.bytes.first(operation.transfer.length));
  spare_scratch_.push_back(std::move(operation.scratch));
  return true;
}

bool Pipeline::land_on_gpu(std::size_t index) {
  Operation& operation = at(index);
  const std::size_t slot = index % window_size;
  if (operation.phase == Phase::arrived) {
    operation.transfer.bytes = operation.transfer.bytes.first(operation.transfer.length);
    operation.phase = Phase::fencing;
    if (job_.ferry->needs_fence(slot)) operation.connection->link->fence(operation.transfer);
  }
  if (operation.phase == Phase::fencing) {
    if (operation.transfer.state != Transfer::State::done || clearance_of(index) != Clearance::free)
      return false;
    operation.phase = Phase::landing;
    operation.message.action == reduce
        ? job_.ferry->reduce(slot, operation.reduction.merge_of(0, operation.transfer.bytes))
        : job_.ferry->unload(slot);
  }
  return !job_.ferry->is_busy(slot);
}

void Pipeline::settle(Operation& operation) {
  operation.phase = Phase::settled;
  const bool sends = operation.message.action == send;
  const std::uint64_t bytes = sends ? operation.transfer.bytes.size() : operation.transfer.length;
  links_.count(sends, job_.is_payload ? bytes : 0, operation.staged);
}

Envelope Pipeline::envelope_of(const Message& message) const {
  if (!pass().is_pairwise) return std::bit_cast<Envelope>(job_.signature);
  Signature signature = job_.signature;
  const BlockLayout& layout = message.action == send ? pass().source : pass().target;
  signature.count = layout.of(message.blocks).size() / job_.arithmetic->element_bytes;
  return std::bit_cast<Envelope>(signature);
}

std::byte* Pipeline::partial_of(const Message& message) const {
  return partials_ == nullptr ? nullptr : partials_ + message.partial_offset;
}

}  // namespace gradwire
