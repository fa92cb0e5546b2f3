#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "ps/server/ledger.hpp"

namespace gradwire::ps {

/// The end of a link that takes orders: a worker's, or in a replica those of its primary. Each order is
/// fetched, performed and answered, and every one of these steps keeps the link's order.
class Guest {
 public:
  /// Who is at the other end.
  struct Worker {
    std::uint64_t client = 0;
    int rank = 0;
  };

  /// With no worker, it is the primary. The ledger must outlive it.
  Guest(Connection connection, std::optional<Worker> worker, Ledger& ledger);
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;

  [[nodiscard]] const std::optional<Worker>& worker() const { return worker_; }

  /// Unless it `may_serve`, orders wait unread.
  bool progress(bool may_serve);
  void watch(WaitSet& reasons) { connection_.link->watch(reasons); }

  /// The link is closed or broken, which is for the other end to judge.
  [[nodiscard]] bool has_left() const { return has_left_; }

 private:
  struct Task final : PieceReader {  // NOLINT(*-virtual-class-destructor): it is final
    explicit Task(const Header& order) : order(order) {}
    void read(std::size_t offset, std::span<const std::byte> bytes) override {
      in_place->take(order, offset, bytes);
    }

    Header order;
    PiecePool::Piece piece;
    /// The table that takes the payload from the sender's memory, with no piece between.
    DenseShard* in_place = nullptr;
    std::optional<Turn> turn;
    Transfer payload;
    Outcome outcome;
    /// What the replica must have confirmed before the answer leaves.
    std::uint64_t passed_on = 0;
    Transfer answer;
  };

  bool read_manifest();
  bool fetch_next();
  bool take_piece(Task& task);
  bool has_turn(Task& task);
  bool perform_next();
  bool answer_next();
  bool retire_next();
  bool has_ended(const Transfer& transfer);
  bool turn_away();

  Ledger& ledger_;
  std::optional<Worker> worker_;
  std::array<Header, window> manifest_;
  Transfer manifest_transfer_;
  std::deque<Task> tasks_;
  // How many of the tasks have come so far.
  std::size_t fetched_ = 0;
  std::size_t performed_ = 0;
  std::size_t answered_ = 0;
  bool has_left_ = false;
  Connection connection_;  // last, so that it is drained before the tasks go
};

}  // namespace gradwire::ps
