#include "ps/line.hpp"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

namespace gradwire::ps {

using enum Transfer::State;

void Line::use(Connection connection) {
  connection_ = std::move(connection);
  for (; !flights_.empty(); flights_.pop_back()) waiting_.push_front(flights_.back().exchange);
  announced_ = 0;
  manifests_.clear();
  failure_.clear();
}

void Line::cancel() {
  use({});
  waiting_.clear();
}

bool Line::progress() {
  if (!is_connected() || !failure_.empty() || is_idle()) return false;
  bool moved = board();
  moved |= announce();
  moved |= connection_.link->progress();
  while (!manifests_.empty() && has_ended(manifests_.front().transfer)) manifests_.pop_front();
  for (std::size_t index = 0; index < announced_; ++index) {
    moved |= land(flights_[index]);
    if (flights_[index].phase == Flight::Phase::sent) break;
  }
  return moved || !failure_.empty();
}

Exchange* Line::take_finished() {
  if (flights_.empty() || flights_.front().phase != Flight::Phase::landed) return nullptr;
  Exchange* exchange = flights_.front().exchange;
  flights_.pop_front();
  --announced_;
  return exchange;
}

void Line::watch(WaitSet& reasons) {
  if (is_connected() && failure_.empty() && !is_idle()) connection_.link->watch(reasons);
}

bool Line::awaits_gpu() const {
  return std::ranges::any_of(
      flights_, [](const Flight& flight) { return flight.dock && flight.phase != Flight::Phase::sent; });
}

bool Line::board() {
  const std::size_t before = flights_.size();
  for (; !waiting_.empty() && flights_.size() < window; waiting_.pop_front()) {
    Exchange& exchange = *waiting_.front();
    const bool sends = !exchange.payload.bytes.empty();
    Docks::Lease dock;
    if (exchange.docks != nullptr &&
        (sends ? exchange.payload : exchange.result).registration(connection_) == nullptr) {
      dock = exchange.docks->take();
      if (!dock) break;
      if (sends) dock->load(exchange.payload.bytes);
    }
    flights_.push_back({.exchange = &exchange, .dock = std::move(dock)});
  }
  return flights_.size() != before;
}

// A shard can post a payload's receive only when it has read the order. So orders travel in batches ahead of
// their payloads, and a full window is refilled a quarter at a time.
bool Line::announce() {
  std::size_t end = announced_;
  while (end < flights_.size() && !(flights_[end].dock && flights_[end].dock->is_busy())) ++end;
  if (end == announced_ || (announced_ > window * 3 / 4 && !waiting_.empty())) return false;
  const std::size_t begin = std::exchange(announced_, end);
  Manifest& manifest = manifests_.emplace_back();
  for (std::size_t index = begin; index < end; ++index) {
    Flight& flight = flights_[index];
    const Exchange& exchange = *flight.exchange;
    flight.phase = Flight::Phase::sent;
    if (!exchange.payload.bytes.empty()) flight.payload = transfer_for(flight, exchange.payload);
    flight.answer = exchange.result.bytes.empty()
                        ? Transfer{.bytes = std::as_writable_bytes(std::span(flight.reason))}
                        : transfer_for(flight, exchange.result);
    Header& order = manifest.orders.emplace_back(exchange.header);
    order.payload_bytes = static_cast<std::uint32_t>(exchange.payload.bytes.size());
    order.result_bytes = static_cast<std::uint32_t>(exchange.result.bytes.size());
    order.payload_on_device = flight.payload.may_be_on_device ? 1 : 0;
    order.result_on_device = flight.answer.may_be_on_device ? 1 : 0;
    connection_.link->receive(flight.answer);
  }
  manifest.transfer.bytes = std::as_writable_bytes(std::span(manifest.orders));
  connection_.link->send(manifest.transfer);
  for (std::size_t index = begin; index < end; ++index) {
    Flight& flight = flights_[index];
    if (!flight.payload.bytes.empty()) connection_.link->send(flight.payload);
  }
  return true;
}

Transfer Line::transfer_for(const Flight& flight, const Parcel& parcel) {
  Docks* docks = flight.exchange->docks;
  if (flight.dock)
    return {.bytes = flight.dock->first(parcel.bytes.size()),
            .registration = docks->registration(connection_)};
  return {.bytes = parcel.bytes,
          .registration = parcel.registration(connection_),
          .may_be_on_device = docks != nullptr};
}

bool Line::land(Flight& flight) {
  const Flight::Phase before = flight.phase;
  if (before == Flight::Phase::sent && read_answer(flight)) {
    flight.phase = Flight::Phase::landing;
    const Exchange& exchange = *flight.exchange;
    if (exchange.docks != nullptr && exchange.result_length > 0) {
      if (flight.dock) {
        flight.dock->unload(exchange.result.bytes);
      } else if (!exchange.docks->gpu().info().orders_adapter_writes) {
        connection_.link->fence(flight.answer);
      }
    }
  }
  if (flight.phase == Flight::Phase::landing && has_ended(flight.answer) &&
      !(flight.dock && flight.dock->is_busy())) {
    flight.phase = Flight::Phase::landed;
  }
  return flight.phase != before;
}

bool Line::read_answer(Flight& flight) {
  const bool has_left = flight.payload.state == idle || has_ended(flight.payload);
  if (!has_ended(flight.answer) || !has_left) return false;
  Exchange& exchange = *flight.exchange;
  exchange.answer = std::bit_cast<Answer>(flight.answer.envelope);
  const bool is_done = exchange.answer.verdict == Verdict::done;
  const std::size_t length = flight.answer.length;
  const bool is_whole = !is_done || exchange.header.op == Op::scan || length == exchange.result.bytes.size();
  if (exchange.answer.sequence != exchange.header.sequence || !is_whole) {
    failure_ = "an answer does not fit its request";
    return false;
  }
  exchange.result_length = is_done ? length : 0;
  if (!is_done && exchange.result.bytes.empty()) exchange.reason.assign(flight.reason.data(), length);
  exchange.staged_bytes = (flight.dock || flight.payload.staged ? exchange.payload.bytes.size() : 0) +
                          (flight.dock || flight.answer.staged ? exchange.result_length : 0);
  return true;
}

bool Line::has_ended(const Transfer& transfer) {
  if (transfer.state == too_long) failure_ = "an answer was longer than expected";
  if (transfer.state == failed && failure_.empty()) failure_ = connection_.link->failure();
  return transfer.state == done;
}

}  // namespace gradwire::ps
