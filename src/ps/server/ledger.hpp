#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <utility>

#include "ps/line.hpp"
#include "ps/server/piece_pool.hpp"
#include "ps/server/store.hpp"

namespace gradwire::ps {

/// A shard's tables, changed exactly once by each order, and its replica's in the same sequence.
///
/// A client numbers its orders, and after a takeover repeats those that have no answer. The replica has seen
/// the primary's changes in order, so one number for each client tells which of them are repeats.
/// The numbers of a lasting client rise from one era to the next.
class Ledger {
 public:
  Ledger(const Allocate& allocate, bool has_replica)
      : pool_(allocate), store_(allocate), has_replica_(has_replica) {}

  [[nodiscard]] PiecePool& pool() { return pool_; }
  [[nodiscard]] DenseShard* dense(const Header& order) { return store_.dense(order); }

  /// Carries out a worker's order, whose payload and room are in `piece`, and passes a change on.
  Outcome perform(const Header& order, const PiecePool::Piece& piece);

  /// Makes a change that the primary has made. Throws if it cannot, since the copies would then differ.
  void follow(const Header& order, const PiecePool::Piece& piece);

  /// Begins a change whose payload goes straight into the table that this returns. Null if it has to be
  /// received whole: one that may be repeated must not be left half done.
  DenseShard* open_in_place(const Header& order);
  [[nodiscard]] bool can_open_in_place(const Header& order);

  /// Frees the tables of a client that has gone.
  void drop(std::uint64_t client);

  /// Frees all tables but the lasting ones. Their changes that the replica has not confirmed go again over
  /// the next link.
  void end_era();

  /// An answer may leave once all that was passed on before it has been confirmed.
  [[nodiscard]] std::uint64_t passed_on() const { return confirmed_ + copies_.size(); }
  [[nodiscard]] std::uint64_t confirmed() const { return confirmed_; }

  [[nodiscard]] bool has_replica() const { return has_replica_; }
  [[nodiscard]] Line& line_to_replica() { return line_; }
  void go_on_alone();

  bool progress();

 private:
  struct Copy {
    Exchange exchange;
    PiecePool::Piece piece;
  };

  struct History {
    std::uint64_t newest_change = 0;
    /// By sequence number, for as long as they can be repeated.
    std::map<std::uint64_t, Outcome> refusals;
  };

  History& history_of(const Header& order) { return histories_[{order.client, order.worker}]; }
  Outcome perform_in_store(const Header& order, const PiecePool::Piece& piece);
  void pass_on(const Header& order, const PiecePool::Piece& piece, const Outcome& outcome);

  PiecePool pool_;
  Store store_;
  std::map<std::pair<std::uint64_t, int>, History> histories_;

  bool has_replica_;
  std::uint64_t confirmed_ = 0;
  std::list<Copy> copies_;
  Line line_;
};

}  // namespace gradwire::ps
