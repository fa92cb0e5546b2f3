#include "collective/engine.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "collective/allocator.hpp"
#include "collective/gpu/ferry.hpp"
#include "collective/reduce.hpp"

namespace gradwire {
namespace {

using enum Step::Action;

// There is one writer at a time, so this needs no atomic addition.
void add(std::atomic<std::uint64_t>& counter, std::uint64_t amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

std::span<std::byte> piece_of(std::span<std::byte> whole, std::size_t index, std::size_t piece_bytes) {
  const std::size_t start = std::min(index * piece_bytes, whole.size());
  return whole.subspan(start, std::min(piece_bytes, whole.size() - start));
}

}  // namespace

const Registration* Engine::Scratch::registration_for(const Connection& connection) {
  const auto [entry, is_new] = registrations.try_emplace(connection.carrier);
  if (is_new) entry->second = try_to_register(*connection.transport, {memory.bytes()}, LogLevel::info);
  return entry->second.get();
}

Engine::Engine(int rank, int size, bool all_share_memory, Peers& peers)
    : rank_(rank),
      peers_(peers),
      planner_(rank, size, all_share_memory),
      connections_(static_cast<std::size_t>(size)) {}

void Engine::begin(const Call& call, Ferry* ferry) {
  call_ = &call;
  ferry_ = ferry;
  envelope_ = std::bit_cast<Envelope>(call.signature);
  reducer_ = find_reducer(call.signature.dtype, call.signature.op);
  const auto [agreement, main] = planner_.plan(call);
  next_pass_ = main;
  begin_pass(agreement.schedule != nullptr ? agreement : std::exchange(next_pass_, {}));
}

void Engine::begin_exchange(const Signature& signature, std::span<std::byte> bytes) {
  call_ = nullptr;
  ferry_ = nullptr;
  envelope_ = std::bit_cast<Envelope>(signature);
  reducer_ = find_reducer(DType::uint8, ReduceOp::sum);
  begin_pass(planner_.exchange(bytes));
}

void Engine::begin_pass(const Pass& pass) {
  pass_ = pass;
  if (finished()) return;
  first_slice_ = step_ = slice_ = 0;
  // Even an empty buffer has one slice: its messages carry the signature.
  const std::size_t slices = (std::max<std::size_t>(pass.block_bytes, 1) - 1) / max_slice_bytes + 1;
  slices_ = pass.schedule->steps.empty() ? 0 : slices;
  // Slices are about equal, since a short last one would be copied rather than moved in place.
  slice_bytes_ = std::min((pass.block_bytes / (slices * cache_line) + 1) * cache_line, max_slice_bytes);
  for (const Step& step : pass.schedule->steps) connection_to(step.peer);  // all new links are made at once
}

Connection* Engine::connection_to(int peer) {
  Connection& connection = connections_[static_cast<std::size_t>(peer)];
  if (!connection.link) connection = peers_.take_connection(peer).value_or(Connection{});
  return connection.link ? &connection : nullptr;
}

template <class Visitor>
void Engine::for_each_busy_link(Visitor visit) {
  std::array<Link*, window_size> links;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  Link** end = links.data();
  for (std::size_t index = oldest_; index < issued_; ++index) {
    const Operation& operation = at(index);
    if (operation.transfer.state != Transfer::State::pending) continue;
    if (std::find(links.data(), end, operation.link) == end) *end++ = operation.link;
  }
  for (Link* link : std::span(links.data(), end)) visit(*link);
}

bool Engine::progress() {
  if (stuck_) return false;
  bool moved = false;
  while (post_next() || issue_next()) moved = true;
  for_each_busy_link([&](Link& link) { moved |= link.progress(); });
  moved |= settle_all();
  if (oldest_ < issued_ || first_slice_ < slices_) return moved;
  begin_pass(std::exchange(next_pass_, {}));
  return true;
}

void Engine::watch(WaitSet& reasons) {
  if (!stuck_) for_each_busy_link([&](Link& link) { link.watch(reasons); });
}

void Engine::cancel() {
  stuck_ = true;
  connections_.clear();
}

bool Engine::issue_next() {
  if (first_slice_ >= slices_ || issued_ - oldest_ == window_size) return false;
  Operation& operation = at(issued_);
  operation.step = pass_.schedule->steps[step_];
  operation.slice = slice_;
  const bool busy = place_is_busy(issued_);
  if (busy && operation.step.action != reduce) return false;
  const Connection* connection = connection_to(operation.step.peer);
  if (connection == nullptr) return false;
  prepare(issued_++, *connection, busy);
  move_cursor();
  return true;
}

void Engine::prepare(std::size_t index, const Connection& connection, bool place_is_busy) {
  Operation& operation = at(index);
  operation.place = place_of(operation.step.block, operation.slice);
  operation.link = connection.link.get();
  operation.phase = Phase::moving;
  operation.staged = false;
  Transfer& transfer = operation.transfer;
  transfer = {.bytes = operation.place, .envelope = envelope_};
  if (call_ != nullptr && call_->allocation)
    transfer.registration = call_->allocation->registrations[connection.carrier].get();

  if (ferry_ != nullptr) {
    operation.staged = ferry_->load(index % window_size, operation.step.action, connection, transfer);
  } else if (operation.step.action == reduce && connection.capabilities.combines && !place_is_busy) {
    transfer.combiner = combiner_for(operation);
  } else if (operation.step.action == reduce) {
    if (spare_scratch_.empty()) spare_scratch_.push_back(std::make_unique<Scratch>());
    operation.scratch = std::move(spare_scratch_.back());
    spare_scratch_.pop_back();
    transfer = {.bytes = operation.scratch->memory.bytes().first(operation.place.size()),
                .registration = operation.scratch->registration_for(connection)};
  }
}

bool Engine::post_next() {
  if (posted_ == issued_ || (ferry_ != nullptr && ferry_->is_busy(posted_ % window_size))) return false;
  Operation& operation = at(posted_++);
  operation.step.action == send ? operation.link->send(operation.transfer)
                                : operation.link->receive(operation.transfer);
  return true;
}

// Both ends of a link count in this order, which is why their messages match.
void Engine::move_cursor() {
  if (++slice_ < std::min(first_slice_ + slices_at_a_time, slices_)) return;
  if (++step_ == pass_.schedule->steps.size()) {
    step_ = 0;
    first_slice_ += slices_at_a_time;
  }
  slice_ = first_slice_;
}

std::span<std::byte> Engine::place_of(int block, std::size_t slice) const {
  return piece_of(piece_of(pass_.bytes, static_cast<std::size_t>(block), pass_.block_bytes), slice,
                  slice_bytes_);
}

// Places are compared by number, not by address. An empty block thus keeps its order too, and no rank passes
// a message on before it has checked the signature of the one that came before.
bool Engine::place_is_busy(std::size_t index) const {
  const Operation& later = at(index);
  for (std::size_t earlier_index = oldest_; earlier_index < index; ++earlier_index) {
    const Operation& earlier = at(earlier_index);
    if (earlier.phase == Phase::settled || earlier.slice != later.slice ||
        earlier.step.block != later.step.block)
      continue;
    if (earlier.step.action != send) return true;
    if (later.step.action != send && earlier.transfer.state != Transfer::State::done) return true;
  }
  return false;
}

bool Engine::settle_all() {
  // A message that is too long breaks its link, so a mismatch is looked for before any failure is believed.
  bool moved = false;
  const Operation* failed = nullptr;
  for (std::size_t index = oldest_; index < issued_ && !stuck_; ++index) {
    moved |= settle(index);
    if (at(index).transfer.state == Transfer::State::failed) failed = &at(index);
  }
  if (failed != nullptr && !std::exchange(stuck_, true)) {
    peers_.report_broken_link(failed->step.peer, failed->link->failure());
  }
  while (oldest_ < issued_ && at(oldest_).phase == Phase::settled) ++oldest_;
  return moved;
}

bool Engine::settle(std::size_t index) {
  Operation& operation = at(index);
  const Transfer& transfer = operation.transfer;
  const bool has_ended =
      transfer.state == Transfer::State::done || transfer.state == Transfer::State::too_long;
  if (operation.phase == Phase::settled || !has_ended) return false;

  operation.staged |= transfer.staged;
  if (operation.step.action != send) {
    const Phase before = operation.phase;
    if (before == Phase::moving && !check(operation)) return false;
    if (!(ferry_ == nullptr ? land_on_host(index) : land_on_gpu(index))) return operation.phase != before;
  }
  count(operation);
  operation.phase = Phase::settled;
  return true;
}

// These two return whether what has arrived is now in its place.
bool Engine::land_on_host(std::size_t index) {
  Operation& operation = at(index);
  if (!operation.scratch) return true;
  if (place_is_busy(index)) return false;
  combiner_for(operation)(operation.place.data(), operation.transfer.bytes.data(), operation.place.size());
  spare_scratch_.push_back(std::move(operation.scratch));
  return true;
}

bool Engine::land_on_gpu(std::size_t index) {
  Operation& operation = at(index);
  const std::size_t slot = index % window_size;
  if (operation.phase == Phase::moving) {
    operation.phase = Phase::fencing;
    if (ferry_->needs_fence(slot)) operation.link->fence(operation.transfer);
  }
  if (operation.phase == Phase::fencing) {
    if (operation.transfer.state != Transfer::State::done || place_is_busy(index)) return false;
    operation.phase = Phase::landing;
    ferry_->unload(slot, combiner_for(operation).incoming_first);
  }
  return !ferry_->is_busy(slot);
}

void Engine::count(const Operation& operation) {
  add(counters_.operations, 1);
  if (call_ == nullptr) return;
  add(operation.step.action == send ? counters_.sent_bytes : counters_.received_bytes,
      operation.place.size());
  if (operation.staged) add(counters_.staged_bytes, operation.place.size());
}

bool Engine::check(const Operation& operation) {
  const Transfer& transfer = operation.transfer;
  if (transfer.envelope == envelope_ && transfer.length == operation.place.size()) return true;
  stuck_ = true;
  if (transfer.envelope == envelope_) {
    peers_.report_broken_link(operation.step.peer, "a message had the wrong length");
  } else {
    peers_.report_mismatch(operation.step.peer, std::bit_cast<Signature>(envelope_),
                           std::bit_cast<Signature>(transfer.envelope));
  }
  return false;
}

// Two ranks that combine the same pair of values get the same bits, even from NaNs and zeros of either sign.
Combiner Engine::combiner_for(const Operation& operation) const {
  return {.function = reducer_, .incoming_first = operation.step.peer < rank_};
}

}  // namespace gradwire
