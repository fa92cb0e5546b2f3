#include "ps/server/ledger.hpp"

#include "base/fail.hpp"
#include "base/memory_room.hpp"

namespace gradwire::ps {

Outcome Ledger::perform(const Header& order, const PiecePool::Piece& piece) {
  if (!changes_table(order.op)) return perform_in_store(order, piece);

  History& history = history_of(order);
  if (order.sequence <= history.newest_change) {
    const auto refusal = history.refusals.find(order.sequence);
    return refusal == history.refusals.end() ? Outcome{} : refusal->second;
  }
  history.newest_change = order.sequence;
  Outcome outcome = perform_in_store(order, piece);
  if (has_replica_) pass_on(order, piece, outcome);
  return outcome;
}

void Ledger::follow(const Header& order, const PiecePool::Piece& piece) {
  const MemoryLeeway leeway;
  History& history = history_of(order);
  if (order.sequence <= history.newest_change) return;  // its confirmation was lost with an era
  history.newest_change = order.sequence;
  std::erase_if(history.refusals, [&](const auto& entry) { return entry.first + window <= order.sequence; });
  if (order.op == Op::refused) {
    const std::span reason = elements_of<const char>(pool_.part(piece, 0, order.payload_bytes).bytes);
    history.refusals[order.sequence] = {.verdict = static_cast<Verdict>(order.offset),
                                        .reason = {reason.begin(), reason.end()}};
    // A sparse table's clock has moved even so. A dense one refuses this.
    store_.perform({.client = order.client, .table = order.table, .op = Op::push, .update = order.update}, {},
                   {});
  } else if (const Outcome outcome = perform_in_store(order, piece); outcome.verdict != Verdict::done) {
    fail<Error>("it cannot keep up its replica: {}", outcome.reason);
  }
}

bool Ledger::can_open_in_place(const Header& order) {
  return !has_replica_ && (order.op == Op::write || order.op == Op::push || order.op == Op::stage) &&
         dense(order) != nullptr && order.sequence > history_of(order).newest_change;
}

DenseShard* Ledger::open_in_place(const Header& order) {
  try {
    dense(order)->open(order);
  } catch (const Error&) {
    return nullptr;  // the usual way refuses it
  }
  history_of(order).newest_change = order.sequence;
  return dense(order);
}

void Ledger::drop(std::uint64_t client) {
  store_.drop(client);
  std::erase_if(histories_, [&](const auto& entry) { return entry.first.first == client; });
}

void Ledger::end_era() {
  store_.drop_all_but_lasting();
  std::erase_if(histories_, [](const auto& entry) { return !is_lasting(entry.first.first); });
  line_.cancel();
  copies_.remove_if([](const Copy& copy) {
    return !is_lasting(copy.exchange.header.client) || copy.exchange.header.op == Op::release;
  });
  for (Copy& copy : copies_) line_.post(copy.exchange);
}

void Ledger::go_on_alone() {
  has_replica_ = false;
  line_.cancel();
  confirmed_ = passed_on();
  copies_.clear();
}

bool Ledger::progress() {
  const bool moved = line_.progress();
  for (; line_.take_finished() != nullptr; ++confirmed_) copies_.pop_front();
  return moved;
}

Outcome Ledger::perform_in_store(const Header& order, const PiecePool::Piece& piece) {
  return store_.perform(order, pool_.part(piece, 0, order.payload_bytes).bytes,
                        pool_.part(piece, room_after(order.payload_bytes), order.result_bytes));
}

void Ledger::pass_on(const Header& order, const PiecePool::Piece& piece, const Outcome& outcome) {
  Exchange& exchange = copies_.emplace_back(Copy{.exchange = {.header = order}, .piece = piece}).exchange;
  exchange.payload = pool_.part(piece, 0, order.payload_bytes);
  if (outcome.verdict != Verdict::done) {
    exchange.header.op = Op::refused;
    if (order.op != Op::push) exchange.header.update = {};
    exchange.header.offset = static_cast<std::uint64_t>(outcome.verdict);
    exchange.reason = outcome.reason.substr(0, max_reason_bytes);
    exchange.payload = {std::as_writable_bytes(std::span(exchange.reason))};
  }
  line_.post(exchange);
}

}  // namespace gradwire::ps
